"""One rank's rfComm_t: its lifetime, and its result codes as exceptions."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

from ._calls import AnyCall
from ._errors import BY_CODE, Error, InvalidArgumentError
from ._library import native

T = TypeVar("T")
# Raises once a wait is pointless.
Check = Callable[[], None]

IN_PROGRESS = 7
GPU, HOST = 1, 2
ID_BYTES = 128


class Config(NamedTuple):
    """As in rfConfig_t, a zero stands for the setting."""

    timeout: float = 0.0
    backend: int = 0
    algorithm: int = 0
    reproducible: int = 0
    max_blocks: int = 0
    interfaces: str | None = None


def _error(code: int, comm: int = 0) -> Error:
    """With the text of that communicator's failure, or else of this thread's latest error."""
    return BY_CODE[code](native.last_error(comm).decode(errors="backslashreplace"))


def make_id(config: Config, address: str | None = None) -> bytes:
    code, made = native.unique_id(address, config)
    if code:
        raise _error(code)
    return made


def no_check() -> None:
    pass


def poll_until(over: Callable[[], bool], check: Check = no_check) -> None:
    """Unlike a wait in a GPU runtime or a store, this hears signals."""
    start = time.monotonic()
    while not over():
        check()
        waited = time.monotonic() - start
        time.sleep(0 if waited < 0.001 else min(waited / 16, 0.05))


def _release(comm: int) -> None:
    """For a communicator that nobody closed. After an uncaught exception, peers shouldn't wait."""
    (native.abort if hasattr(sys, "last_value") else native.destroy)(comm)


class Handle:
    def __init__(self, code: int, comm: int, check: Check = no_check) -> None:
        """Takes the outcome of a call that creates, and waits until creation is over."""
        if code not in (0, IN_PROGRESS):
            raise _error(code)
        self.comm = comm
        self.size = 0
        self.preface = ""  # of its errors
        self.told = False  # whether its failure has been raised
        self._finalizer = weakref.finalize(self, _release, comm)
        try:
            poll_until(lambda: native.state(comm) != IN_PROGRESS, check)
            # A peer that is through may fail its first call, which is no failure of creation.
            code, self.rank, self.size, self.device, _ = native.info(comm)
            if code:
                raise _error(code)
        except BaseException:
            self.abort()
            raise

    @classmethod
    def create(
        cls, unique_id: bytes, rank: int, size: int, config: Config, check: Check = no_check
    ) -> Handle:
        if not isinstance(unique_id, bytes) or len(unique_id) != ID_BYTES:
            raise InvalidArgumentError(f"the id isn't the {ID_BYTES} bytes that unique_id() gives")
        return cls(*native.init(unique_id, rank, size, config), check)

    def error(self, code: int, of_call: bool = True) -> Error:
        error = _error(code, 0 if of_call else self.comm)
        error.args = (f"{self.preface}{error}",)
        error.lost_ranks = tuple(native.lost_ranks(self.comm, self.size))
        return error

    def failure(self) -> Error | None:
        code = native.state(self.comm)
        return self.error(code, of_call=False) if code else None

    def holds_a_stream(self) -> bool:
        return self.device >= 0 and native.info(self.comm)[-1]

    def check(self) -> None:
        if error := self.failure():
            self.told = True
            raise error

    def run(self, calls: Sequence[AnyCall], stream: int = 0) -> None:
        """Several calls make a group."""
        try:
            if code := native.run([(self.comm, call) for call in calls], stream):
                raise self.error(code)
        except BaseException:
            self.told = True
            raise

    def meet(self, call: Callable[[], tuple[int, T]]) -> T:
        """Makes a call of the set-up that waits for every rank, and returns what it has made."""

        def checked() -> T:
            code, made = call()
            if code:
                self.told = True
                raise self.error(code)
            return made

        return self._interruptibly(checked)

    def refuse(self, what: str, error: Exception) -> Error:
        """Fails every rank for a call that this one cannot make. Returns what to raise here."""
        kind = type(error) if isinstance(error, Error) else InvalidArgumentError
        self.fail(kind.code, f"{what}: {error}")
        self.told = True
        return kind(f"rank {self.rank}: {what}: {error}")

    def fail(self, code: int, reason: str) -> None:
        native.fail(self.comm, code, reason.encode(errors="backslashreplace").decode())

    def split(self, color: int | None, key: int) -> Handle | None:
        code, child = native.split(self.comm, -1 if color is None else color, key)
        if code not in (0, IN_PROGRESS):
            self.told = True
            raise self.error(code)
        return None if color is None else Handle(code, child)

    def recover(self) -> Handle:
        def recover() -> Handle:
            return Handle(*native.recover(self.comm))

        self.told = True
        return self._interruptibly(recover)

    def close(self) -> None:
        """Waits for this rank's calls. Raises their failure, unless that has been raised."""

        def finalize() -> None:
            if (code := native.finalize(self.comm)) and not self.told:
                raise self.error(code)

        if not self._finalizer.alive:
            return
        try:
            self._interruptibly(finalize)
        finally:
            if self._finalizer.detach():
                native.destroy(self.comm)

    def abort(self) -> None:
        if self._finalizer.detach():
            native.abort(self.comm)

    def _interruptibly(self, wait: Callable[[], T]) -> T:
        """Python runs signal handlers only between its own steps, so another thread waits."""
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(wait())
            except Exception as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=work, name="ringfence-wait", daemon=True)
        with contextlib.ExitStack() as on_signal:
            thread.start()
            on_signal.callback(thread.join)
            on_signal.callback(self.abort)
            outcome.exception()
            on_signal.pop_all()
        return outcome.result()
