"""A group's communicators fail together, and the program must hear of it before it goes on."""

import ctypes
import math
import threading
import time

from .._errors import AbortedError, Error, InvalidArgumentError
from .._handle import Handle
from .._library import native

_PRINT_AND_HOLD = 1 | 2
_POLL_SECONDS = 0.1
# How long a program has to hear of a held stream from a call of its own.
_HEARING_SECONDS = 1.0


def _raise_in_thread(thread: int, error: Error) -> None:
    """It is raised at that thread's next step in Python. Only a class can be passed."""

    def initialize(self: Error) -> None:
        Error.__init__(self, *error.args)
        self.lost_ranks = error.lost_ranks

    kind = type(type(error).__name__, (type(error),), {"__init__": initialize})
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(kind))


class Health:
    """A failed GPU call holds its stream, so no kernel or copy uses its result.

    The hold ends once the failure has been raised. A program that synchronizes with the stream
    makes no call that could raise it, so then the watchdog raises it in the group's own thread.
    """

    # For all groups, since a lost rank fails many, and one exception is enough.
    _lock = threading.RLock()
    _loss_told_at = -math.inf

    def __init__(self) -> None:
        self.handles: list[Handle] = []  # the first has all ranks
        self.error: Error | None = None
        self.told = False
        self._owner = threading.get_ident()
        self._over = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="ringfence-watch", daemon=True)
        self._watchdog.start()

    def add(self, handle: Handle) -> Handle:
        if handle.device >= 0:
            native.set_failure_mode(handle.comm, _PRINT_AND_HOLD)
        with self._lock:
            self.handles.append(handle)
            if self.error:
                self._pass_on(self.error, handle)
        return handle

    def check(self) -> None:
        """Raises a failure that is known. Its catcher must `tell` or `note` it."""
        if self.error:
            raise self.error

    def check_soon(self) -> None:
        """Gives the watchdog time to hear of one."""
        if self.handles and self.error is None:
            time.sleep(3 * _POLL_SECONDS)
        self.check()

    def note(self, error: Error) -> None:
        with self._lock:
            if self.error is None:
                self.error = error
                for handle in self.handles:
                    self._pass_on(error, handle)

    def tell(self, error: BaseException) -> None:
        """For an exception on its way to the program. Calls may be half made, so any is fatal."""
        self.note(as_error(error))
        if isinstance(error, Error):
            self._name_the_lost(error)
        with self._lock:
            told = self._count_as_told(as_error(error))
        if not told:
            self._release()

    def refuse(self, what: str, error: Exception) -> Error:
        refusal = self.handles[0].refuse(what, error)
        self.tell(refusal)
        return refusal

    def stop(self) -> None:
        self._over.set()
        if threading.current_thread() is not self._watchdog:
            self._watchdog.join()

    def _pass_on(self, error: Error, handle: Handle) -> None:
        reason = str(error).partition("\n")[0].removeprefix(f"rank {self.handles[0].rank}: ")
        handle.fail(error.code, reason)

    def _name_the_lost(self, error: Error) -> None:
        """A pair's communicator has its own numbers."""
        error.lost_ranks = tuple(native.lost_ranks(self.handles[0].comm, self.handles[0].size))

    def _count_as_told(self, error: Error) -> bool:
        """Returns whether it was already."""
        if error.lost_ranks:
            Health._loss_told_at = time.monotonic()
        told, self.told = self.told, True
        return told

    def _release(self) -> None:
        for handle in self.handles:
            if handle.device >= 0:
                native.revoke(handle.comm)

    def _watch(self) -> None:
        while self.error is None:
            if self._over.wait(_POLL_SECONDS):
                return
            if error := next(filter(None, map(Handle.failure, self.handles)), None):
                self.note(error)
        # A graph's replay may be held at any time. The GPU runtime cannot be asked: a thread that
        # copies from a held stream blocks other threads' calls.
        while not any(map(Handle.holds_a_stream, self.handles)):
            if self.told or self._over.wait(_POLL_SECONDS):
                return
        if self._over.wait(_HEARING_SECONDS):
            return
        self._name_the_lost(self.error)
        with self._lock:
            just_told = time.monotonic() - Health._loss_told_at < 2 * _HEARING_SECONDS
            if self._count_as_told(self.error):
                return
            if not (just_told and self.error.lost_ranks):
                _raise_in_thread(self._owner, self.error)
        self._release()


def as_error(error: BaseException) -> Error:
    if isinstance(error, Error):
        return error
    kind = InvalidArgumentError if isinstance(error, Exception) else AbortedError
    return kind(f"a call was ended by {error!r}")
