"""Checks arrays against a collective, and describes the call. Nothing here waits.

The library sees only allocations, and a pool's block may hold many arrays. These checks see the
arrays, so they find the overrun that stays inside a block.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ._errors import InvalidArgumentError, InvalidBufferError
from ._library import native

if TYPE_CHECKING:
    from ._native import Prepared

# native.cpp has the same order.
ALL_REDUCE, BROADCAST, REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL = range(6)
ALL_TO_ALL_V, GATHER, SCATTER, BARRIER, SEND, RECV = range(6, 12)

# In the order of rfDataType_t, by NumPy's and PyTorch's names.
_REDUCED = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"),
    *("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"),
)
_UINT8 = 1
_FLOATS = ("float16", "bfloat16", "float32")
# In the order of rfRedOp_t.
OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
_LOGICAL_OPS = {"sum": 2, "prod": 3, "max": 2, "min": 3}


class DataType(NamedTuple):
    """An element is `units` values of the rfDataType_t `code`."""

    name: str
    code: int
    units: int
    ops: dict[str, int]
    itemsize: int


def data_type(name: str, size: int) -> DataType:
    if name in _REDUCED:
        return DataType(name, _REDUCED.index(name), 1, OPS, size)
    if name in ("complex32", "complex64", "complex128"):
        return DataType(name, _REDUCED.index(f"float{4 * size}"), 2, {"sum": 0, "avg": 4}, size)
    return DataType(name, _UINT8, size, _LOGICAL_OPS if name == "bool" else {}, size)


class View(NamedTuple):
    """Contiguous elements. `name` is the argument's."""

    name: str
    address: int
    size: int
    type: DataType


# The address of the factor of a premultiplied sum, and its rfScalarResidence_t.
Scalar = tuple[int, int]
# Kind, sendbuff, recvbuff, count, type, operator, root or peer, the counts of AlltoAllv, factor.
Call = tuple[int, int, int, int, int, int, int, Sequence[int], Scalar | None]
AnyCall: TypeAlias = "Call | Prepared"

BARRIER_CALL: Call = (BARRIER, 0, 0, 0, _UINT8, 0, 0, (), None)


def _require(view: View, other: View, times: int = 1) -> None:
    """`view` must have the type of `other`, and `times` its elements."""
    if view.type.name != other.type.name:
        raise InvalidBufferError(
            f"{view.name} is {view.type.name}, but {other.name} is {other.type.name}"
        )
    if view.size != other.size * times:
        each = f" for each of {times} ranks" if times > 1 else ""
        raise InvalidBufferError(
            f"{view.name} has {view.size} elements, but needs {other.size * times}: "
            f"{other.name} has {other.size}{each}"
        )


def require_type(view: View, *names: str) -> None:
    if view.type.name not in names:
        raise InvalidBufferError(f"{view.name} is {view.type.name}; use {' or '.join(names)}")


def rows_of(view: View, width: int) -> int:
    if width == 0 or view.size % width != 0:
        raise InvalidBufferError(
            f"{view.name} has {view.size} elements, which aren't whole rows of {width}"
        )
    return view.size // width


def check_rank(name: str, rank: int, ranks: int) -> int:
    if not hasattr(rank, "__index__") or not 0 <= rank < ranks:
        raise InvalidArgumentError(f"{name} is {rank!r}, but the ranks are 0 to {ranks - 1}")
    return rank.__index__()


def _move(kind: int, send: View | None, recv: View | None, part: View, root: int = 0) -> Call:
    source, target = send.address if send else 0, recv.address if recv else 0
    return (kind, source, target, part.size * part.type.units, part.type.code, 0, root, (), None)


def _reduce(
    kind: int, send: View, target: int, size: int, op: str, root: int, factor: Scalar | None
) -> Call:
    name, code, units, ops, _ = send.type
    if op not in ops:
        choice = f"use {', '.join(ops)}" if ops else "it can only be moved"
        raise InvalidArgumentError(f"op is {op!r} and {send.name} is {name}; {choice}")
    return (kind, send.address, target, size * units, code, ops[op], root, (), factor)


def all_reduce(send: View, recv: View, op: str, factor: Scalar | None = None) -> Call:
    if recv is not send:
        _require(recv, send)
    return _reduce(ALL_REDUCE, send, recv.address, send.size, op, 0, factor)


def all_reduce_rms_norm(
    send: View,
    residual: View,
    weight: View,
    out: View,
    residual_out: View,
    epsilon: float,
    bias: float,
) -> AnyCall:
    require_type(send, *_FLOATS)
    require_type(weight, send.type.name)
    for view in (residual, out, residual_out):
        _require(view, send)
    at = [view.address for view in (send, residual, weight, out, residual_out)]
    rows = rows_of(send, weight.size)
    return native.all_reduce_rms_norm(at, rows, weight.size, send.type.code, epsilon, bias)


def all_reduce_quantized(send: View, recv: View, op: str, bits: int) -> AnyCall:
    require_type(send, *_FLOATS)
    _require(recv, send)
    if op not in ("sum", "avg"):
        raise InvalidArgumentError(f"op is {op!r}; use sum or avg")
    code = send.type.code
    return native.all_reduce_quantized(send.address, recv.address, send.size, code, OPS[op], bits)


def reduce(send: View, recv: View | None, op: str, root: int, factor: Scalar | None = None) -> Call:
    if recv:
        _require(recv, send)
    return _reduce(REDUCE, send, recv.address if recv else 0, send.size, op, root, factor)


def reduce_scatter(
    send: View, recv: View, op: str, ranks: int, factor: Scalar | None = None
) -> Call:
    _require(send, recv, ranks)
    return _reduce(REDUCE_SCATTER, send, recv.address, recv.size, op, 0, factor)


def broadcast(send: View | None, recv: View, root: int) -> Call:
    if send:
        _require(recv, send)
    return _move(BROADCAST, send, recv, recv, root)


def all_gather(send: View, recv: View, ranks: int) -> Call:
    _require(recv, send, ranks)
    return _move(ALL_GATHER, send, recv, send)


def gather(send: View, recv: View | None, root: int, ranks: int) -> Call:
    if recv:
        _require(recv, send, ranks)
    return _move(GATHER, send, recv, send, root)


def scatter(send: View | None, recv: View, root: int, ranks: int) -> Call:
    if send:
        _require(send, recv, ranks)
    return _move(SCATTER, send, recv, recv, root)


def even_counts(view: View, ranks: int) -> list[int]:
    if view.size % ranks != 0:
        raise InvalidBufferError(
            f"{view.name} has {view.size} elements, which {ranks} ranks cannot share equally"
        )
    return [view.size // ranks] * ranks


def all_to_all(send: View, recv: View, ranks: int) -> Call:
    _require(recv, send)
    return _move(ALL_TO_ALL, send, recv, send._replace(size=even_counts(send, ranks)[0]))


def all_to_all_v(
    send: View, recv: View, send_counts: Sequence[int], recv_counts: Sequence[int], ranks: int
) -> Call:
    _require(recv, send._replace(size=recv.size))
    units = []
    for view, counts in ((send, send_counts), (recv, recv_counts)):
        whole = all(hasattr(count, "__index__") and count >= 0 for count in counts)
        if len(counts) != ranks or not whole:
            raise InvalidArgumentError(
                f"the counts of {view.name} are {counts}; give {ranks} whole numbers from 0 up"
            )
        numbers = [int(count) for count in counts]
        if sum(numbers) != view.size:
            raise InvalidBufferError(
                f"{view.name} has {view.size} elements, but its counts add up to {sum(numbers)}"
            )
        units += [count * view.type.units for count in numbers]
    return (ALL_TO_ALL_V, send.address, recv.address, 0, send.type.code, 0, 0, units, None)


def send(view: View, peer: int) -> Call:
    return _move(SEND, view, None, view, peer)


def recv(view: View, peer: int) -> Call:
    return _move(RECV, None, view, view, peer)
