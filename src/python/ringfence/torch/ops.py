"""Calls of a Communicator as PyTorch's custom operators, which torch.compile traces through.

Each returns new tensors. Those of experts have gradients.
"""

from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor
from torch.library import EffectType, custom_op

from .._communicator import Communicator
from .._experts import Experts
from .._keyed import find
from .._window import Window

__all__ = [
    "Dispatched",
    "all_reduce_quantized",
    "all_reduce_rms_norm",
    "combine",
    "dispatch",
    "put_signal",
    "wait_signal",
]


class Dispatched(NamedTuple):
    """Rows past the sum of `counts` hold nothing."""

    rows: Tensor
    scales: Tensor  # of float8 rows
    counts: Tensor
    handle: Tensor
    indices: Tensor


def all_reduce_rms_norm(
    comm: Communicator,
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    epsilon: float = 1e-6,
    bias: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Returns the normed rows, and the new residual."""
    normed, added = _all_reduce_rms_norm(comm._key, input, residual, weight, epsilon, bias)
    return normed, added


def all_reduce_quantized(
    comm: Communicator, input: Tensor, bits: int, op: Literal["sum", "avg"] = "sum"
) -> Tensor:
    return cast(Tensor, _all_reduce_quantized(comm._key, input, bits, op))


def put_signal(window: Window, input: Tensor, peer: int, offset: int = 0, signal: int = 0) -> None:
    _put_signal(window._key, input, peer, offset, signal)


def wait_signal(
    window: Window, peer: int, offset: int, size: int, count: int = 1, signal: int = 0
) -> Tensor:
    """Returns a copy of those bytes, since a compiler doesn't know that peers write them."""
    return cast(Tensor, _wait_signal(window._key, peer, offset, size, count, signal))


def dispatch(
    experts: Experts,
    tokens: Tensor,
    indices: Tensor,
    scales: Tensor | None = None,
    rows: int | None = None,
) -> Dispatched:
    """The result has room for `rows`, or else for the most that this rank can receive."""
    room = experts.info.max_rows if rows is None else rows
    out, out_scales, _, counts, handle = _dispatch(
        experts._key, tokens, indices, scales, None, room
    )
    return Dispatched(out, out_scales, counts, handle, indices)


def combine(experts: Experts, dispatched: Dispatched, rows: Tensor, weights: Tensor) -> Tensor:
    """`rows` are the experts' outputs, in the order of `dispatched.rows`."""
    handle, indices = dispatched.handle, dispatched.indices
    return cast(Tensor, _combine(experts._key, rows, handle, indices, weights.float(), None)[0])


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _blank(like: Tensor) -> Tensor:
    return like.new_empty(like.shape)


@custom_op("ringfence::all_reduce_rms_norm", mutates_args=())
def _all_reduce_rms_norm(
    comm: int, input: Tensor, residual: Tensor, weight: Tensor, epsilon: float, bias: float
) -> tuple[Tensor, Tensor]:
    normed, added = _blank(input), _blank(input)
    find(Communicator, comm).all_reduce_rms_norm(
        _dense(input), _dense(residual), _dense(weight), normed, added, epsilon=epsilon, bias=bias
    )
    return normed, added


@custom_op("ringfence::all_reduce_quantized", mutates_args=())
def _all_reduce_quantized(comm: int, input: Tensor, bits: int, op: str) -> Tensor:
    out = _blank(input)
    find(Communicator, comm).all_reduce_quantized(_dense(input), out, bits=bits, op=cast(Any, op))
    return out


@custom_op("ringfence::put_signal", mutates_args=())
def _put_signal(window: int, input: Tensor, peer: int, offset: int, signal: int) -> None:
    find(Window, window).put_signal(_dense(input), peer, offset, signal=signal)


@custom_op("ringfence::wait_signal", mutates_args=())
def _wait_signal(window: int, peer: int, offset: int, size: int, count: int, signal: int) -> Tensor:
    found = find(Window, window)
    found.comm.wait_signal(peer, count, signal=signal)
    return torch.from_dlpack(found.memory).narrow(0, offset, size).clone()


def _blank_dispatch(
    experts: int,
    tokens: Tensor,
    indices: Tensor,
    scales: Tensor | None,
    weights: Tensor | None,
    rows: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    found = find(Experts, int(experts))
    row_scales = 0 if scales is None else scales.shape[-1]
    return (
        tokens.new_empty(rows, found.config.hidden),
        tokens.new_empty(rows, row_scales, dtype=torch.float32),
        tokens.new_empty(0 if weights is None else rows, dtype=torch.float32),
        tokens.new_empty(found.info.local_experts, dtype=torch.int32),
        tokens.new_empty(found.info.handle_bytes, dtype=torch.uint8),
    )


@custom_op("ringfence::dispatch", mutates_args=())
def _dispatch(
    experts: int,
    tokens: Tensor,
    indices: Tensor,
    scales: Tensor | None,
    weights: Tensor | None,
    rows: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    made = _blank_dispatch(experts, tokens, indices, scales, weights, rows)
    out, out_scales, out_weights, counts, handle = made
    find(Experts, experts).dispatch(
        _dense(tokens),
        _dense(indices),
        out,
        counts,
        handle,
        scales=_dense(scales),
        out_scales=None if scales is None else out_scales,
        weights=_dense(weights),
        out_weights=None if weights is None else out_weights,
    )
    return made


def _blank_combine(
    experts: int,
    rows: Tensor,
    handle: Tensor,
    indices: Tensor,
    weights: Tensor | None,
    values: Tensor | None,
) -> tuple[Tensor, Tensor]:
    out = rows.new_empty(*indices.shape[:-1], rows.shape[-1])
    return out, rows.new_empty((0,) if values is None else indices.shape, dtype=torch.float32)


@custom_op("ringfence::combine", mutates_args=())
def _combine(
    experts: int,
    rows: Tensor,
    handle: Tensor,
    indices: Tensor,
    weights: Tensor | None,
    values: Tensor | None,
) -> tuple[Tensor, Tensor]:
    out, out_values = _blank_combine(experts, rows, handle, indices, weights, values)
    find(Experts, experts).combine(
        _dense(rows),
        handle,
        out,
        weights=_dense(weights),
        values=_dense(values),
        out_values=None if values is None else out_values,
    )
    return out, out_values


def _keep_dispatch(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.experts, ctx.shape = inputs[0], inputs[1].shape
    ctx.save_for_backward(output[-1], inputs[2])


def _dispatch_gradient(ctx: Any, of_rows: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    handle, indices = ctx.saved_tensors
    of_tokens = _combine(ctx.experts, of_rows, handle, indices, None, None)[0]
    return None, of_tokens.view(ctx.shape), None, None, None, None


def _keep_combine(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.experts, rows, _, indices, weights, _ = inputs
    ctx.save_for_backward(rows, indices, weights)


def _combine_gradient(ctx: Any, of_out: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    """A weight's gradient is its row times its token's gradient, and is made where the row is."""
    rows, indices, weights = ctx.saved_tensors
    spread, _, row_weights, _, handle = _dispatch(
        ctx.experts, of_out, indices, None, weights, len(rows)
    )
    of_rows = (spread * row_weights[:, None]).to(rows.dtype)
    of_weights = None
    if ctx.needs_input_grad[4]:
        products = torch.linalg.vecdot(spread.float(), rows.float())
        of_weights = _combine(ctx.experts, rows, handle, indices, None, products)[1]
    return None, of_rows, None, None, of_weights, None


_all_reduce_rms_norm.register_fake(lambda _, input, *rest: (_blank(input), _blank(input)))
_all_reduce_quantized.register_fake(lambda _, input, *rest: _blank(input))
_put_signal.register_fake(lambda *_: None)
_dispatch.register_fake(_blank_dispatch)
_combine.register_fake(_blank_combine)
_dispatch.register_autograd(_dispatch_gradient, setup_context=_keep_dispatch)
_combine.register_autograd(_combine_gradient, setup_context=_keep_combine)


@_wait_signal.register_fake
def _blank_bytes(window: int, peer: int, offset: int, size: int, *_: int) -> Tensor:
    gpu = find(Window, int(window)).comm.gpu
    return torch.empty(size, dtype=torch.uint8, device="cpu" if gpu is None else f"cuda:{gpu}")


# Peers wait for these, so a compiler may neither drop nor reorder them, nor run one twice.
for _operator in (
    _all_reduce_rms_norm,
    _all_reduce_quantized,
    _put_signal,
    _wait_signal,
    _dispatch,
    _combine,
):
    _operator.register_effect(EffectType.ORDERED)
