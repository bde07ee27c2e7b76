"""A server's process: its log, its readiness and its end."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Process:
    """A running server whose output goes to `log`."""

    child: subprocess.Popen[bytes]
    log: Path

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Waits for `ready` to hold, and fails with the log if the server exits or is too slow."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not ready():
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.child.args!r} did not start:\n{self.log.read_text()}")
            time.sleep(0.05)


@contextmanager
def spawn(command: Sequence[str | Path], folder: Path, env: Mapping[str, str]) -> Iterator[Process]:
    """Runs `command` in `folder`, and kills it on leaving the block."""
    log = folder / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as child,
    ):
        try:
            yield Process(child, log)
        finally:
            child.kill()


def free_ports(count: int) -> list[int]:
    """Distinct ports that nothing listens on."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
