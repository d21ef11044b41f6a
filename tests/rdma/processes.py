"""The processes of a case, whose output goes to files and who all end with it."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

WAIT_SECONDS = 30.0


def require(condition: bool, *facts: object) -> None:
    if not condition:
        raise AssertionError(" ".join(map(str, facts)))


class Process:
    def __init__(self, command: Sequence[str], **settings: str) -> None:
        descriptor, stem = tempfile.mkstemp()
        self.out, self.err = Path(stem), Path(f"{stem}.err")
        with os.fdopen(descriptor, "w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        started.append(self)

    def line(self, start: str, seconds: float = WAIT_SECONDS) -> str:
        """Waits for a line that starts so, and gives the rest of it."""
        deadline = time.monotonic() + seconds
        while True:
            ended = self.process.poll() is not None
            for line in self.out.read_text().splitlines(keepends=True):
                if line.startswith(start) and line.endswith("\n"):
                    return line.removeprefix(start).strip()
            require(not ended, f"a process ended without saying '{start}'")
            require(time.monotonic() < deadline, f"no '{start}' within {seconds:.0f} s")
            time.sleep(0.05)

    def finish(self, status: int = 0, seconds: float = WAIT_SECONDS) -> str:
        """Waits for it to end with that status, and gives its standard output."""
        try:
            ended = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"a process still runs after {seconds:.0f} s") from None
        require(ended == status, "the exit status is", ended)
        return self.out.read_text()


started: list[Process] = []


def end_all(show_output: bool) -> None:
    for each in started:
        if each.process.poll() is None:
            os.killpg(each.process.pid, signal.SIGKILL)
            each.process.wait()
        if show_output:
            print(f"--- {each.process.args!r}: status {each.process.returncode}")
            for file in (each.out, each.err):
                if text := file.read_text()[-3000:].rstrip():
                    print(text)
    started.clear()
