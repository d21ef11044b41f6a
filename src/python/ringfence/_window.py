"""Memory that peers write to. docs/windows.md is the manual."""

from __future__ import annotations

from ._arrays import Arrays
from ._calls import AnyCall, check_rank
from ._communicator import Array, Communicator
from ._errors import InvalidArgumentError
from ._keyed import Keyed
from ._library import native


class Window(Keyed):
    """`size` bytes on every rank. `memory` offers this rank's through DLPack, not yet filled."""

    def __init__(self, comm: Communicator, size: int) -> None:
        """Every rank calls, in the same order."""
        super().__init__()
        comm._outside_group("Window")
        self.comm, self.size = comm, size
        handle = comm._handle
        try:
            if size <= 0:
                raise InvalidArgumentError(f"size is {size}; use 1 or more")
            code, address, memory = native.allocate(size, handle.device)
            if code:
                raise handle.error(code)
        except Exception as error:
            raise handle.refuse("Window", error) from error
        self.memory: Array = memory
        self._window = handle.meet(lambda: native.register_window(handle.comm, address, size))
        comm._windows[self._window] = memory

    def put_signal(self, array: Array, peer: int, offset: int = 0, *, signal: int = 0) -> None:
        """Writes to the peer's memory from byte `offset` on, and then signals."""

        def describe(arrays: Arrays) -> AnyCall:
            view, to = arrays.view("array", array), check_rank("peer", peer, self.comm.size)
            if offset < 0:
                raise InvalidArgumentError(f"offset is {offset}; use 0 or more")
            size = view.size * view.type.itemsize
            return native.put_signal(view.address, size, to, self._window, offset, signal)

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
