"""Runs some of the Rust tests, against the services of this suite."""

import os
import re
import subprocess

from services.lake import REPOSITORY


def assert_passes(*arguments: str, target: str = "--test=e2e", **env: str) -> None:
    """Fails unless the tests that `arguments` pick all pass, and are at least one."""
    command = ["cargo", "test", "--workspace", target, "--", "--test-threads=4", *arguments]
    done = subprocess.run(
        command,
        cwd=REPOSITORY,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout[-30_000:], done.stderr[-3000:])
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", done.stdout), "no test ran"
