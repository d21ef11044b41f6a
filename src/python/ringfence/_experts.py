"""Dispatch and combine for a mixture of experts. docs/experts.md is the manual."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ._arrays import Arrays
from ._calls import AnyCall, View, require_type, rows_of
from ._communicator import Array, Communicator
from ._errors import InvalidArgumentError, InvalidBufferError
from ._keyed import Keyed
from ._library import native

Half = Literal["both", "send", "recv"]
_HALVES = {"send": 1, "recv": 2, "both": 3}
_SCALED = 128  # the float8 values that share a scale


class ExpertsInfo(NamedTuple):
    """The fields of rfExpertsInfo_t."""

    device_bytes: int
    host_bytes: int
    handle_bytes: int
    max_rows: int
    first_expert: int
    local_experts: int


class ExpertsConfig(NamedTuple):
    """The fields of rfExpertsConfig_t."""

    experts: int
    top_k: int
    hidden: int
    max_tokens: int
    max_rows: int = 0

    def info(self, comm: Communicator) -> ExpertsInfo:
        """Allocates nothing, and waits for no peer."""
        code, fields = native.experts_info(comm._handle.comm, self)
        if code:
            raise comm._handle.error(code)
        return ExpertsInfo(*fields)


def _address(arrays: Arrays, name: str, array: Array, kind: str, size: int, written: bool) -> int:
    """0 for None, which the library refuses where it needs an array."""
    if array is None:
        return 0
    view = arrays.view(name, array, written)
    require_type(view, kind)
    return _sized(view, size)


def _sized(view: View, size: int) -> int:
    if view.size != size:
        raise InvalidBufferError(f"{view.name} has {view.size} elements, but needs {size}")
    return view.address


def _halves(half: Half) -> int:
    if half not in _HALVES:
        raise InvalidArgumentError(f"half is {half!r}; use {', '.join(_HALVES)}")
    return _HALVES[half]


class Experts(Keyed):
    """The memory through which tokens travel. It serves all layers of one shape."""

    def __init__(self, comm: Communicator, config: ExpertsConfig) -> None:
        """Every rank calls, with the same config."""
        super().__init__()
        comm._outside_group("Experts")
        self.comm, self.config = comm, config
        handle = comm._handle
        try:
            self.info = config.info(comm)
        except Exception as error:
            raise handle.refuse("Experts", error) from error
        self._experts = handle.meet(lambda: native.create_experts(handle.comm, config))
        self._open = True

    def dispatch(
        self,
        tokens: Array,
        indices: Array,
        out: Array,
        counts: Array,
        handle: Array,
        *,
        scales: Array = None,
        out_scales: Array = None,
        weights: Array = None,
        out_weights: Array = None,
        half: Half = "both",
    ) -> None:
        """Fills `out` with rows, by local expert, `counts` (int32), and `handle` (uint8)."""

        def describe(arrays: Arrays) -> AnyCall:
            hidden, info = self.config.hidden, self.info
            send, recv = arrays.view("tokens", tokens), arrays.view("out", out, written=True)
            require_type(recv, send.type.name)
            count, rows = rows_of(send, hidden), rows_of(recv, hidden)
            slots, row_scales = count * self.config.top_k, -(-hidden // _SCALED)
            chosen = arrays.view("indices", indices)
            at = (
                send.address,
                _address(arrays, "scales", scales, "float32", count * row_scales, False),
                _sized(chosen, slots),
                _address(arrays, "weights", weights, "float32", slots, False),
                recv.address,
                _address(arrays, "out_scales", out_scales, "float32", rows * row_scales, True),
                _address(arrays, "out_weights", out_weights, "float32", rows, True),
                _address(arrays, "counts", counts, "int32", info.local_experts, True),
                _address(arrays, "handle", handle, "uint8", info.handle_bytes, True),
            )
            if send.type.units != 1:
                raise InvalidBufferError(f"tokens is {send.type.name}, which isn't a payload")
            types = send.type.code, chosen.type.code
            return native.dispatch(self._experts, _halves(half), count, rows, *types, at)

        self.comm._call("dispatch", describe, out, tokens)

    def combine(
        self,
        rows: Array,
        handle: Array,
        out: Array,
        *,
        weights: Array = None,
        values: Array = None,
        out_values: Array = None,
        half: Half = "both",
    ) -> None:
        """Returns `rows` to their tokens, and fills `out` with each token's weighted sum."""

        def describe(arrays: Arrays) -> AnyCall:
            send, recv = arrays.view("rows", rows), arrays.view("out", out, written=True)
            require_type(send, "float16", "bfloat16")
            require_type(recv, send.type.name)
            count, tokens = rows_of(send, self.config.hidden), rows_of(recv, self.config.hidden)
            slots = tokens * self.config.top_k
            at = (
                send.address,
                _address(arrays, "weights", weights, "float32", slots, False),
                _address(arrays, "handle", handle, "uint8", self.info.handle_bytes, False),
                recv.address,
                _address(arrays, "values", values, "float32", count, False),
                _address(arrays, "out_values", out_values, "float32", slots, True),
            )
            return native.combine(self._experts, _halves(half), tokens, count, send.type.code, at)

        self.comm._call("combine", describe, out, rows)

    def close(self) -> None:
        """Every rank calls. The end of the communicator frees them too."""
        handle = self.comm._handle
        if self._open:
            handle.meet(lambda: (native.destroy_experts(handle.comm, self._experts), None))
            self._open = False

    def __enter__(self) -> Experts:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
