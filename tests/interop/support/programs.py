"""Outside programs, run to their end or in the background."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import PATIENCE_SECONDS, unique

CACHE = Path(os.environ["LAKE_INTEROP_CACHE"])

Command = Sequence[str | Path]


def run(*command: str | Path, stdin: str = "") -> str:
    """The output of a command, which must succeed."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass(frozen=True)
class Background:
    """A running program whose standard output goes to `output`."""

    child: subprocess.Popen[bytes]
    output: Path

    def lines(self) -> list[str]:
        """The whole lines that it has printed. Fails if it has ended unasked."""
        if self.child.returncode is None:
            assert self.child.poll() is None, f"{self.child.args!r} ended"
        return self.output.read_text(errors="replace").split("\n")[:-1]

    def stop(self) -> None:
        """Sends SIGTERM and waits for a clean end, which for a JVM is 128 plus the signal."""
        self.child.terminate()
        assert self.child.wait(PATIENCE_SECONDS) in (0, 128 + signal.SIGTERM)


@contextmanager
def background(command: Command, folder: Path, env: Mapping[str, str] = {}) -> Iterator[Background]:
    """Runs `command`, and on leaving the block kills it as `kill -9` does.

    Its standard error is the test's, so a failure's report shows it.
    """
    output = folder / unique("output")
    with (
        output.open("wb") as file,
        subprocess.Popen(
            command, cwd=folder, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=file
        ) as child,
    ):
        try:
            yield Background(child, output)
        finally:
            child.kill()
