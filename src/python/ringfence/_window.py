"""Memory that peers write to. docs/windows.md is the manual."""

from __future__ import annotations

from ._arrays import Arrays
from ._calls import AnyCall, check_rank, require_type
from ._communicator import Array, Communicator
from ._errors import InvalidArgumentError
from ._keyed import Keyed
from ._library import native


class Window(Keyed):
    """An array of the same size on every rank. It stays in place until `close`, or the end of `comm`."""

    def __init__(self, comm: Communicator, array: Array) -> None:
        """Every rank calls, in the same order."""
        super().__init__()
        comm._outside_group("Window")
        self.comm, self.array = comm, array
        handle = comm._handle
        try:
            arrays = comm._arrays([array])
            view = self._view = arrays.view("the window", array, written=True)
        except Exception as error:
            raise handle.refuse("Window", error) from error
        comm.synchronize()  # a peer's put mustn't come before what the stream has yet to write
        size = view.size * view.type.itemsize
        self._window = handle.meet(lambda: native.register_window(handle.comm, view.address, size))
        comm._windows[self._window] = arrays

    def put_signal(self, array: Array, peer: int, offset: int = 0, *, signal: int = 0) -> None:
        """Writes to the peer's array from element `offset` on, and then signals."""

        def describe(arrays: Arrays) -> AnyCall:
            view, step = arrays.view("array", array), self._view.type.itemsize
            require_type(view, self._view.type.name)
            if offset < 0:
                raise InvalidArgumentError(f"offset is {offset}; use 0 or more")
            to = check_rank("peer", peer, self.comm.size)
            size = view.size * step
            return native.put_signal(view.address, size, to, self._window, offset * step, signal)

        self.comm._call("put_signal", describe, array)

    def close(self) -> None:
        """Every rank calls, in the same order."""
        handle = self.comm._handle
        if self._window in self.comm._windows:
            handle.meet(lambda: (native.deregister_window(handle.comm, self._window), None))
            del self.comm._windows[self._window]

    def __enter__(self) -> Window:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
