"""The public communicator."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _calls, _meeting
from ._arrays import Arrays, Stream
from ._calls import AnyCall, Call, check_rank
from ._errors import AbortedError, InvalidArgumentError, InvalidUsageError
from ._handle import Config, Handle, make_id, poll_until
from ._keyed import Keyed
from ._library import native
from ._options import Options, config_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = Any
Op = Literal["sum", "prod", "max", "min", "avg"]


def unique_id(interfaces: str | None = None) -> bytes:
    """Makes one communicator. This process must live until the ranks have met."""
    return make_id(Config(interfaces=interfaces))


class _Group(threading.local):
    """The calls that a thread has made inside `Communicator.group`."""

    calls: list[AnyCall] | None = None
    arrays: Arrays | None = None


class Communicator(Keyed):
    """One rank. On the CPU a call returns when it is done, and on a GPU when it is enqueued.

    A call that one rank cannot make fails the communicator on all of them.
    """

    def __init__(self, unique_id: bytes, rank: int, size: int, **options: Unpack[Options]) -> None:
        """Waits for all ranks. A GPU rank takes the calling thread's current device."""
        self._adopt(Handle.create(unique_id, rank, size, config_of(options)))

    @classmethod
    def from_mpi(cls, mpi_comm: Any, **options: Unpack[Options]) -> Communicator:
        """The ranks of an mpi4py communicator."""
        return cls._of(_meeting.through_mpi(mpi_comm, config_of(options)))

    @classmethod
    def from_torchrun(cls, **options: Unpack[Options]) -> Communicator:
        """The ranks that RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT describe."""
        return cls._of(_meeting.through_torchrun(config_of(options)))

    @classmethod
    def _of(cls, handle: Handle) -> Communicator:
        made = cls.__new__(cls)
        made._adopt(handle)
        return made

    def _adopt(self, handle: Handle) -> None:
        Keyed.__init__(self)
        self._handle = handle
        self._group = _Group()
        self._windows: dict[int, object] = {}  # the memory that peers may write
        self._in_flight: collections.deque[tuple[Callable[[], bool], Arrays]] = collections.deque()

    @property
    def rank(self) -> int:
        return self._handle.rank

    @property
    def size(self) -> int:
        return self._handle.size

    @property
    def gpu(self) -> int | None:
        """Its device's index, or None on the CPU."""
        return self._handle.device if self._handle.device >= 0 else None

    def all_reduce(self, array: Array, out: Array = None, *, op: Op = "sum") -> None:
        """In place, unless `out` is given."""

        def describe(arrays: Arrays) -> Call:
            return _calls.all_reduce(*arrays.views("array", array, "out", out), op)

        self._call("all_reduce", describe, out, array)

    def all_reduce_rms_norm(
        self,
        array: Array,
        residual: Array,
        weight: Array,
        out: Array = None,
        residual_out: Array = None,
        *,
        epsilon: float = 1e-6,
        bias: float = 0.0,
    ) -> None:
        """Adds the sum to `residual`, and norms that into `array`, unless outputs are given."""

        def describe(arrays: Arrays) -> AnyCall:
            send, recv = arrays.views("array", array, "out", out)
            old, new = arrays.views("residual", residual, "residual_out", residual_out)
            factors = arrays.view("weight", weight)
            return _calls.all_reduce_rms_norm(send, old, factors, recv, new, epsilon, bias)

        self._call("all_reduce_rms_norm", describe, out, array)

    def all_reduce_quantized(
        self, array: Array, out: Array = None, *, bits: int, op: Literal["sum", "avg"] = "sum"
    ) -> None:
        """Sends 8, 6 or 4 bits for each value. In place, unless `out` is given."""

        def describe(arrays: Arrays) -> AnyCall:
            return _calls.all_reduce_quantized(*arrays.views("array", array, "out", out), op, bits)

        self._call("all_reduce_quantized", describe, out, array)

    def reduce(self, array: Array, out: Array = None, *, root: int, op: Op = "sum") -> None:
        """The root's result goes to `out`, or else to `array`. Other ranks write neither."""

        def describe(arrays: Arrays) -> Call:
            is_root = self._is_root(root)
            send = arrays.view("array", array, written=is_root and out is None)
            recv = arrays.view("out", out, written=True) if is_root and out is not None else send
            return _calls.reduce(send, recv if is_root else None, op, root)

        self._call("reduce", describe, out, array)

    def reduce_scatter(self, array: Array, out: Array, *, op: Op = "sum") -> None:
        """`array` has a part for each rank."""

        def describe(arrays: Arrays) -> Call:
            send, recv = arrays.view("array", array), arrays.view("out", out, written=True)
            return _calls.reduce_scatter(send, recv, op, self.size)

        self._call("reduce_scatter", describe, out, array)

    def broadcast(self, array: Array, out: Array = None, *, root: int) -> None:
        """In place, unless `out` is given. Then only the root's `array` is used."""

        def describe(arrays: Arrays) -> Call:
            is_root = self._is_root(root)
            if out is None:
                view = arrays.view("array", array, written=True)
                return _calls.broadcast(view, view, root)
            send = arrays.view("array", array) if is_root else None
            return _calls.broadcast(send, arrays.view("out", out, written=True), root)

        self._call("broadcast", describe, out, array)

    def all_gather(self, array: Array, out: Array) -> None:
        """`out` has a part for each rank."""

        def describe(arrays: Arrays) -> Call:
            send, recv = arrays.view("array", array), arrays.view("out", out, written=True)
            return _calls.all_gather(send, recv, self.size)

        self._call("all_gather", describe, out, array)

    def gather(self, array: Array, out: Array = None, *, root: int) -> None:
        """Only the root needs `out`."""

        def describe(arrays: Arrays) -> Call:
            recv = arrays.view("out", out, written=True) if self._is_root(root) else None
            return _calls.gather(arrays.view("array", array), recv, root, self.size)

        self._call("gather", describe, out, array)

    def scatter(self, array: Array, out: Array, *, root: int) -> None:
        """Only the root's `array` is used, and others may pass None."""

        def describe(arrays: Arrays) -> Call:
            send = arrays.view("array", array) if self._is_root(root) else None
            return _calls.scatter(send, arrays.view("out", out, written=True), root, self.size)

        self._call("scatter", describe, out, array)

    def all_to_all(
        self,
        array: Array,
        out: Array,
        *,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
    ) -> None:
        """The parts lie end to end. They are equal, unless the counts give their elements."""

        def describe(arrays: Arrays) -> Call:
            send, recv = arrays.view("array", array), arrays.view("out", out, written=True)
            if send_counts is None and recv_counts is None:
                return _calls.all_to_all(send, recv, self.size)
            if send_counts is None or recv_counts is None:
                raise InvalidArgumentError("give both send_counts and recv_counts, or neither")
            return _calls.all_to_all_v(send, recv, send_counts, recv_counts, self.size)

        self._call("all_to_all", describe, out, array)

    def send(self, array: Array, peer: int) -> None:
        """A long one waits for its receive: put those that must overlap in a group."""

        def describe(arrays: Arrays) -> Call:
            return _calls.send(arrays.view("array", array), check_rank("peer", peer, self.size))

        self._call("send", describe, array)

    def recv(self, out: Array, peer: int) -> None:
        def describe(arrays: Arrays) -> Call:
            view = arrays.view("out", out, written=True)
            return _calls.recv(view, check_rank("peer", peer, self.size))

        self._call("recv", describe, out)

    def signal(self, peer: int, *, signal: int = 0) -> None:
        """Adds one to a counter that `peer` has for this rank, after this rank's puts to it."""
        self._call("signal", lambda _: native.signal(check_rank("peer", peer, self.size), signal))

    def wait_signal(self, peer: int, count: int = 1, *, signal: int = 0) -> None:
        """Waits for `count` more of that peer's signals, and so for its puts."""

        def describe(_: Arrays) -> AnyCall:
            return native.wait_signal(check_rank("peer", peer, self.size), count, signal)

        self._call("wait_signal", describe)

    def barrier(self) -> None:
        """Returns when every rank has come here, on a GPU too."""
        self._outside_group("barrier")
        self._call("barrier", lambda _: _calls.BARRIER_CALL)
        self.synchronize()

    @contextlib.contextmanager
    def group(self) -> Iterator[None]:
        """This thread's calls inside start together at its end, on the first one's stream."""
        group = self._group
        if group.calls is not None:
            yield
            return
        calls = group.calls = []
        try:
            yield
            if group.arrays is not None:
                self._run(calls, group.arrays)
        except BaseException as error:
            # Peers may be waiting for its calls. This does nothing if one of them failed.
            self._handle.fail(InvalidUsageError.code, f"a group was left by {error!r}")
            self._handle.told = True
            raise
        finally:
            group.calls = group.arrays = None

    def synchronize(self) -> None:
        """On a GPU, waits for the current stream. Raises if a call has failed."""
        if self.gpu is None:
            return
        try:
            poll_until(Stream((), self.gpu).mark())
        except KeyboardInterrupt:
            self._handle.fail(AbortedError.code, "a signal ended this rank's wait")
            self._handle.told = True
            raise
        self._let_go()
        self.check()

    def check(self) -> None:
        """Raises if the communicator has failed by now. Doesn't wait for calls."""
        self._handle.check()

    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """Ranks of one colour form a communicator, by key and then by rank. None gives None."""
        self._outside_group("split")
        if color is not None and not 0 <= color < 2**31:
            raise self._handle.refuse("split", ValueError(f"color is {color}; use 0 to 2**31 - 1"))
        child = self._handle.split(color, key)
        return None if child is None else self._of(child)

    def recover(self) -> Communicator:
        """Every live rank calls. Ends this communicator's calls, and makes one of the survivors."""
        return self._of(self._handle.recover())

    def close(self) -> None:
        """Waits for this rank's calls and frees it. Raises a failure that no call has raised."""
        self._handle.close()
        self._in_flight.clear()
        self._windows.clear()

    def abort(self) -> None:
        """Ends this rank's calls, fails its peers and frees it, from any thread."""
        self._handle.abort()

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        (self.close if kind is None else self.abort)()

    def _is_root(self, root: int) -> bool:
        return check_rank("root", root, self.size) == self.rank

    def _outside_group(self, what: str) -> None:
        if self._group.calls is not None:
            raise self._handle.refuse(what, InvalidUsageError("it waits, so no group can hold it"))

    def _call(self, what: str, describe: Callable[[Arrays], AnyCall], *given: Array) -> None:
        group, device = self._group, self._handle.device
        try:
            arrays = group.arrays or Arrays(device, Stream(given, device) if device >= 0 else None)
            call = describe(arrays)
        except Exception as error:
            raise self._handle.refuse(what, error) from error
        if group.calls is None:
            self._run([call], arrays)
        else:
            group.calls.append(call)
            group.arrays = arrays

    def _run(self, calls: list[AnyCall], arrays: Arrays) -> None:
        self._handle.run(calls, arrays.stream.address if arrays.stream else 0)
        if arrays.stream and arrays.foreign:
            self._let_go()
            self._in_flight.append((arrays.stream.mark(), arrays))

    def _let_go(self) -> None:
        while self._in_flight and self._in_flight[0][0]():
            self._in_flight.popleft()
