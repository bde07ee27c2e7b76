"""What the tests share: topics, order events, readers of the lake, and waiting."""

import time
import uuid
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 120


def unique(prefix: str) -> str:
    """A name that no earlier run has used, since a Kafka or a MinIO may outlive a run."""
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def wait_until(what: str, condition: Callable[[], T | None]) -> T:
    """Polls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result
