"""The `lake` binary: a broker that can be killed and started again, and its other commands."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from services.process import HOST, START_TIMEOUT_SECONDS, Process, free_ports, spawn

REPOSITORY = Path(__file__).parents[3]


def run_lake(
    *arguments: str | Path, broker: str, stdin: bytes = b"", folder: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs a `lake` command against any broker, and leaves judging its outcome to the caller."""
    return subprocess.run(
        [os.environ["LAKE"], *arguments],
        input=stdin,
        cwd=folder,
        env={"BROKER": broker},
        capture_output=True,
        check=False,
    )


class Lake:
    """A broker in `folder`, with the repository's schemas. It keeps its ports through restarts.

    `settings` are its whole environment, so none of the caller's variables reaches it.
    """

    def __init__(self, folder: Path, settings: Mapping[str, str] = {}) -> None:
        self.folder = folder
        self.schemas = folder / "etc" / "schema"
        shutil.copytree(REPOSITORY / "etc" / "schema", self.schemas)
        self.bootstrap, self.http = (f"{HOST}:{port}" for port in free_ports(2))
        self.settings = {
            "LISTENER_URL": f"tcp://{self.bootstrap}",
            "HTTP_LISTENER_URL": f"tcp://{self.http}",
            **settings,
        }
        self._running = ExitStack()
        self._process: Process | None = None

    def start(self) -> Self:
        """Returns once the broker listens."""
        command = [os.environ["LAKE"], "broker"]
        self._process = self._running.enter_context(spawn(command, self.folder, self.settings))
        self._process.wait_until(lambda: f"tcp://{self.bootstrap}" in self.log())
        return self

    def kill(self) -> None:
        """Ends the broker, if it runs, as `kill -9` does."""
        self._running.close()

    def crash(self) -> None:
        """Kills the broker and starts it again."""
        self.kill()
        self.start()

    def signal(self, number: int) -> None:
        """Sends the running broker a signal."""
        assert self._process, "the broker was never started"
        self._process.child.send_signal(number)

    def stop(self) -> None:
        """Asks the broker to stop, and fails unless it does so cleanly."""
        assert self._process, "the broker was never started"
        self._process.child.send_signal(signal.SIGTERM)
        assert self._process.child.wait(START_TIMEOUT_SECONDS) == 0, self.log()
        self._running.close()

    def log(self) -> str:
        """What the broker has printed since its last start."""
        return self._process.log.read_text() if self._process else ""

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        """The output of a `lake` command, which must succeed."""
        done = run_lake(*arguments, broker=self.bootstrap, stdin=stdin, folder=self.folder)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def flush(self) -> None:
        """Returns once everything committed is in the lake."""
        self.run("flush", "--timeout", "2m")

    def table(self, topic: str) -> Path:
        """The folder of a topic's Parquet files, when the lake is the default one."""
        return self.folder / "lake" / topic
