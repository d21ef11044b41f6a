"""c10d's collectives as Ringfence's calls. Every tensor is checked, and nothing is sent yet."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .. import _calls
from .._arrays import tensor_view
from .._calls import Call, Scalar, View, check_rank
from .._errors import InvalidArgumentError, InvalidBufferError, MismatchError, UnsupportedError

Tensors = Sequence[Tensor]

_OPS = {
    int(ReduceOp.SUM): "sum",
    int(ReduceOp.PRODUCT): "prod",
    int(ReduceOp.MAX): "max",
    int(ReduceOp.MIN): "min",
    int(ReduceOp.AVG): "avg",
}
_SCALAR_ON_DEVICE, _SCALAR_ON_HOST = 0, 1


def only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise InvalidArgumentError(f"{len(items)} tensors or lists were given, and a rank has one")
    return items[0]


class Plan:
    """Its calls start together. `after` follows them, and `held` must live until then."""

    __slots__ = ("after", "calls", "device", "held", "rank", "results", "size")

    def __init__(self, device: int, rank: int, size: int) -> None:
        self.device, self.rank, self.size = device, rank, size
        self.calls: list[Call] = []
        self.held: list[Tensor] = []
        self.results: list[Tensor] = []
        self.after: list[Callable[[], object]] = []

    def finish(self) -> None:
        with torch.inference_mode():
            for step in self.after:
                step()

    def all_reduce(self, tensors: Tensors, op: Any) -> None:
        for tensor in tensors:
            view = self._output("the tensor", tensor, any_order=True)
            self.calls.append(_calls.all_reduce(view, view, *self._operator(op, tensor)))

    def reduce(self, tensors: Tensors, op: Any, root: int) -> None:
        view = self._output("the tensor", only(tensors), any_order=True)
        name, factor = self._operator(op, tensors[0])
        self.calls.append(_calls.reduce(view, view, name, self._rank("dst", root), factor))

    def broadcast(self, tensors: Tensors, root: int) -> None:
        view = self._output("the tensor", only(tensors), any_order=True)
        self.calls.append(_calls.broadcast(view, view, self._rank("src", root)))

    def all_gather_single(self, outputs: Tensors, inputs: Tensors) -> None:
        for output, input in zip(outputs, inputs, strict=True):
            send, recv = self._input("the input", input), self._output("the output", output)
            self.calls.append(_calls.all_gather(send, recv, self.size))

    def all_gather(self, lists: Sequence[Tensors], inputs: Tensors) -> None:
        for outputs, input in zip(lists, inputs, strict=True):
            send = self._input("the input", input)
            if self._are_even("output", outputs, input):
                self.calls.append(_calls.all_gather(send, self._spread(outputs), self.size))
                continue
            for root, output in enumerate(outputs):
                recv = self._output(f"output {root}", output)
                self.calls.append(_calls.broadcast(send if root == self.rank else None, recv, root))

    def all_gather_coalesced(self, lists: Sequence[Tensors], inputs: Tensors) -> None:
        for rank, outputs in enumerate(lists):
            if len(outputs) != len(inputs):
                raise InvalidArgumentError(
                    f"list {rank} has {len(outputs)} outputs, for {len(inputs)} inputs"
                )
        self.all_gather(list(zip(*lists, strict=True)), inputs)

    def reduce_scatter_single(self, outputs: Tensors, inputs: Tensors, op: Any) -> None:
        for output, input in zip(outputs, inputs, strict=True):
            send, recv = self._input("the input", input), self._output("the output", output)
            name, factor = self._operator(op, output)
            self.calls.append(_calls.reduce_scatter(send, recv, name, self.size, factor))

    def reduce_scatter(self, outputs: Tensors, lists: Sequence[Tensors], op: Any) -> None:
        output, inputs = only(outputs), only(lists)
        recv = self._output("the output", output)
        name, factor = self._operator(op, output)
        if self._are_even("input", inputs, output):
            send = self._joined(inputs)
            self.calls.append(_calls.reduce_scatter(send, recv, name, self.size, factor))
            return
        for root, input in enumerate(inputs):
            send, mine = self._input(f"input {root}", input), recv if root == self.rank else None
            self.calls.append(_calls.reduce(send, mine, name, root, factor))

    def gather(self, lists: Sequence[Tensors], inputs: Tensors, root: int) -> None:
        send, recv = self._input("the input", only(inputs)), None
        if self._rank("dst", root) == self.rank:
            self._require_even("output", only(lists), inputs[0])
            recv = self._spread(lists[0])
        self.calls.append(_calls.gather(send, recv, root, self.size))

    def scatter(self, outputs: Tensors, lists: Sequence[Tensors], root: int) -> None:
        send, recv = None, self._output("the output", only(outputs))
        if self._rank("src", root) == self.rank:
            self._require_even("input", only(lists), outputs[0])
            send = self._joined(lists[0])
        self.calls.append(_calls.scatter(send, recv, root, self.size))

    def all_to_all_single(
        self, output: Tensor, input: Tensor, received: Sequence[int], sent: Sequence[int]
    ) -> None:
        """The splits count rows, and an empty list means equal ones."""
        send, recv = self._input("the input", input), self._output("the output", output)
        counts = []
        for view, tensor, splits in ((send, input, sent), (recv, output, received)):
            rows = splits or _calls.even_counts(view._replace(size=len(tensor)), self.size)
            counts.append([count * math.prod(tensor.shape[1:]) for count in rows])
        if sent or received:
            self.calls.append(_calls.all_to_all_v(send, recv, counts[0], counts[1], self.size))
        else:
            self.calls.append(_calls.all_to_all(send, recv, self.size))

    def all_to_all(self, outputs: Tensors, inputs: Tensors) -> None:
        for side, tensors in (("output", outputs), ("input", inputs)):
            self._require_one_each(side, tensors)
        for peer, (output, input) in enumerate(zip(outputs, inputs, strict=True)):
            self.calls.append(_calls.send(self._input(f"input {peer}", input), peer))
            self.calls.append(_calls.recv(self._output(f"output {peer}", output), peer))

    def transfer(self, tensors: Tensors, sends: bool, peer: int, tag: int) -> None:
        """`peer` is a rank of the pair's own communicator. On the CPU the tags are compared."""
        call = _calls.send if sends else _calls.recv
        self.calls.append(call(self._output("the tensor", only(tensors)), peer))
        if self.device >= 0:
            return
        theirs = torch.tensor(tag, device="cpu")
        self.calls.append(call(self._input("the tag", theirs), peer))

        def compare_tags() -> None:
            if (found := int(theirs)) != tag:
                raise MismatchError(
                    f"a receive with tag {tag} met a send with tag {found}; they match in order"
                )

        if not sends:
            self.after.append(compare_tags)

    def _rank(self, name: str, rank: int) -> int:
        return check_rank(name, rank, self.size)

    def _input(self, name: str, tensor: Tensor) -> View:
        self.held.append(tensor)
        return tensor_view(name, tensor, self.device)

    def _output(self, name: str, tensor: Tensor, any_order: bool = False) -> View:
        self.held.append(tensor)
        self.results.append(tensor)
        return tensor_view(name, tensor, self.device, any_order)

    def _operator(self, op: Any, like: Tensor) -> tuple[str, Scalar | None]:
        kind = getattr(op, "op", op)
        if name := _OPS.get(int(kind)):
            return name, None
        if kind != ReduceOp.PREMUL_SUM:
            raise UnsupportedError(f"{kind.name} isn't offered; for bool use MIN or MAX")
        factor = op.__getstate__()[1]
        on_device = isinstance(factor, Tensor) and factor.is_cuda
        where = like.device if on_device else "cpu"
        factor = torch.as_tensor(factor, dtype=like.dtype, device=where).reshape(1)
        self.held.append(factor)
        return "sum", (factor.data_ptr(), _SCALAR_ON_DEVICE if on_device else _SCALAR_ON_HOST)

    def _require_one_each(self, side: str, tensors: Tensors) -> None:
        if len(tensors) != self.size:
            raise InvalidArgumentError(f"there are {len(tensors)} {side}s for {self.size} ranks")

    def _are_even(self, side: str, parts: Tensors, like: Tensor) -> bool:
        self._require_one_each(side, parts)
        for rank, part in enumerate(parts):
            if part.dtype != like.dtype or part.device != like.device:
                raise InvalidBufferError(
                    f"{side} {rank} is {part.dtype} on {part.device}, "
                    f"not {like.dtype} on {like.device}"
                )
        return all(part.numel() == like.numel() for part in parts)

    def _require_even(self, side: str, parts: Tensors, like: Tensor) -> None:
        if not self._are_even(side, parts, like):
            sizes = [part.numel() for part in parts]
            raise InvalidBufferError(f"the {side}s have {sizes} elements, not {like.numel()} each")

    # As in PyTorch's own backends, a list of equal tensors goes through one flat tensor.

    def _joined(self, parts: Tensors) -> View:
        return self._input("the inputs", torch.cat([part.detach().flatten() for part in parts]))

    def _spread(self, parts: Tensors) -> View:
        flat = parts[0].new_empty(self.size, parts[0].numel())
        self.held += parts
        self.results += parts

        def copy_out() -> None:
            for part, row in zip(parts, flat, strict=True):
                part.copy_(row.view(part.shape))

        self.after.append(copy_out)
        return self._input("the outputs", flat)
