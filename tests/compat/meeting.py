"""What a rank that launch.py started knows, and how it hears from rank 0."""

import os
import time
from collections.abc import Callable
from pathlib import Path

SKIP = 77
RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])


def share(path: Path, make: Callable[[], bytes]) -> bytes:
    """What rank 0 makes, on every rank."""
    if RANK == 0:
        draft = path.with_suffix(".draft")
        draft.write_bytes(make())
        draft.rename(path)
    while not path.exists():  # the launcher bounds this wait
        time.sleep(0.01)
    return path.read_bytes()
