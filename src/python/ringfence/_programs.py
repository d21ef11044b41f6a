"""The commands that pip installs. Each becomes the program of its name."""

import os
import signal
import sys
from pathlib import Path


def _become(name: str) -> None:
    program = Path(__file__).with_name("bin") / name
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited
    os.execv(program, [name, *sys.argv[1:]])


def ringfence() -> None:
    _become("ringfence")


def bench() -> None:
    _become("ringfence-bench")
