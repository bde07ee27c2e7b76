"""A TCP proxy in front of a store, which can be slow to answer or lose its answers."""

import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from services.process import HOST

CHUNK_BYTES = 1 << 20
METHODS = (b"GET ", b"PUT ", b"POST ", b"HEAD ", b"DELETE ")


@dataclass
class Proxy:
    """Its settings may change while it runs."""

    address: str
    delay_seconds: float = 0
    # The share of answers that are lost, along with their connection, after the store has acted.
    loss: float = 0
    lost: int = 0
    requests: Counter[str] = field(default_factory=Counter)
    dice: random.Random = field(default_factory=lambda: random.Random(1))

    def relay(self, client: socket.socket, target: str) -> None:
        """Serves one connection to its end."""
        host, _, port = target.partition(":")
        with client, suppress(OSError), ExitStack() as stack:
            stack.callback(client.shutdown, socket.SHUT_RDWR)
            store = stack.enter_context(socket.create_connection((host, int(port))))
            asked = threading.Event()
            for side in (client, store):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._ask, args=(client, store, asked), daemon=True).start()
            while answer := store.recv(CHUNK_BYTES):
                if asked.is_set():
                    asked.clear()
                    if self.dice.random() < self.loss:
                        self.lost += 1
                        break
                    time.sleep(self.delay_seconds)
                client.sendall(answer)

    def _ask(self, client: socket.socket, store: socket.socket, asked: threading.Event) -> None:
        with suppress(OSError):
            while request := client.recv(CHUNK_BYTES):
                if not asked.is_set() and request.startswith(METHODS):
                    self.requests[request[:7].split()[0].decode()] += 1
                asked.set()
                store.sendall(request)
        with suppress(OSError):
            store.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy(target: str) -> Iterator[Proxy]:
    """Forwards a port of its own to `target`, a host and port."""
    with socket.create_server((HOST, 0), backlog=256) as listener:
        running = Proxy(f"{HOST}:{listener.getsockname()[1]}")

        def accept() -> None:
            with suppress(OSError):
                while True:
                    arguments = (listener.accept()[0], target)
                    threading.Thread(target=running.relay, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield running
        finally:
            listener.shutdown(socket.SHUT_RDWR)
