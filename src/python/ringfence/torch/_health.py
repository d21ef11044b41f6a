"""A group's communicators fail together, and the program must hear of it before it goes on."""

import ctypes
import threading
from collections.abc import Callable

from .._errors import AbortedError, Error, InvalidArgumentError
from .._handle import Handle
from .._library import native

_PRINT_AND_HOLD = 1 | 2
_POLL_SECONDS = 0.1
# How long a failed group's streams may be busy before they count as held.
_HELD_SECONDS = 1.0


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

    # Of all groups. A dead rank fails many, and one exception is enough to end all their holds.
    _lock = threading.RLock()
    _tellings = 0

    def __init__(self, mark_streams: Callable[[], Callable[[], bool]]) -> None:
        """`mark_streams` gives a function that tells if their work up to then is over."""
        self.handles: list[Handle] = []  # the first has all ranks
        self.error: Error | None = None
        self.told = False
        self._mark_streams = mark_streams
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
                handle.fail(self.error.code, str(self.error))
        return handle

    def check(self) -> None:
        """Raises a failure that is known. Its catcher must `tell` or `note` it."""
        if self.error:
            raise self.error

    def note(self, error: Error) -> None:
        with self._lock:
            if self.error is None:
                self.error = error
                for handle in self.handles:
                    handle.fail(error.code, str(error).partition("\n")[0])

    def tell(self, error: BaseException) -> None:
        """For an exception on its way to the program. Calls may be half made, so any is fatal."""
        self.note(as_error(error))
        if isinstance(error, Error) and self.handles:
            # A pair's communicator has its own numbers.
            first = self.handles[0]
            error.lost_ranks = tuple(native.lost_ranks(first.comm, first.size))
        with self._lock:
            told, self.told = self.told, True
            Health._tellings += 1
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
        # A graph's replay may come at any time, and be held too.
        while not self.told and any(handle.device >= 0 for handle in self.handles):
            is_over, tellings = self._mark_streams(), Health._tellings
            if self._over.wait(_HELD_SECONDS):
                return
            with self._lock:
                if self.told or tellings != Health._tellings or is_over():
                    continue
                self.told = True
                Health._tellings += 1
                _raise_in_thread(self._owner, self.error)
            self._release()


def as_error(error: BaseException) -> Error:
    if isinstance(error, Error):
        return error
    kind = InvalidArgumentError if isinstance(error, Exception) else AbortedError
    return kind(f"a call was ended by {error!r}")
