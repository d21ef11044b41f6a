"""One rank's part of a tensor-parallel language model, of Llama's kind, with random weights."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist
from meeting import RANKS
from torch.nn import functional

if TYPE_CHECKING:
    import ringfence

LAYERS = 32
HIDDEN = 4096
INNER = 14336 // RANKS
HEAD = 128
HEADS = 32 // RANKS
CACHED_HEADS = 8 // RANKS
CACHED_TOKENS = 128
MOST_ROWS = 32


class Layer:
    def __init__(self, device: torch.device) -> None:
        def random(*shape: int) -> torch.Tensor:
            return torch.empty(shape, dtype=torch.bfloat16, device=device).normal_(std=0.01)

        self.projections = random((HEADS + 2 * CACHED_HEADS) * HEAD, HIDDEN)
        self.output = random(HIDDEN, HEADS * HEAD)
        self.gate_and_up = random(2 * INNER, HIDDEN)
        self.down = random(HIDDEN, INNER)
        self.cache = random(MOST_ROWS, 2 * CACHED_HEADS, CACHED_TOKENS, HEAD)

    def attend(self, hidden: torch.Tensor) -> torch.Tensor:
        rows = len(hidden)
        heads = functional.linear(hidden, self.projections).view(rows, -1, 1, HEAD)
        cache = self.cache[:rows]
        cache[:, :, -1:] = heads[:, HEADS:]
        attended = functional.scaled_dot_product_attention(
            heads[:, :HEADS], *cache.chunk(2, dim=1), enable_gqa=True
        )
        return functional.linear(attended.reshape(rows, -1), self.output)

    def feed_forward(self, hidden: torch.Tensor) -> torch.Tensor:
        gate, up = functional.linear(hidden, self.gate_and_up).chunk(2, dim=1)
        return functional.linear(functional.silu(gate) * up, self.down)


class Decoder:
    def __init__(self, device: torch.device, group: dist.ProcessGroup) -> None:
        self.device, self.group = device, group
        self.layers = [Layer(device) for _ in range(LAYERS)]
        self.norm_weight = torch.ones(HIDDEN, dtype=torch.bfloat16, device=device)

    def step(self, hidden: torch.Tensor) -> torch.Tensor:
        """Takes one token of each row through all layers, with two all-reduces in each."""
        for layer in self.layers:
            for block in (layer.attend, layer.feed_forward):
                part = block(functional.rms_norm(hidden, (HIDDEN,)))
                dist.all_reduce(part, group=self.group)
                hidden = hidden + part
        return hidden

    def fused_step(self, comm: "ringfence.Communicator", hidden: torch.Tensor) -> torch.Tensor:
        """The same, with one call for each all-reduce, its residual and the next norm."""
        hidden, normed = hidden.clone(), functional.rms_norm(hidden, (HIDDEN,))
        for layer in self.layers:
            for block in (layer.attend, layer.feed_forward):
                normed = block(normed)
                comm.all_reduce_rms_norm(normed, hidden, self.norm_weight)
        return hidden

    def captured(
        self, step: Callable[[torch.Tensor], torch.Tensor], rows: int
    ) -> Callable[[], torch.Tensor]:
        hidden = torch.ones(rows, HIDDEN, dtype=torch.bfloat16, device=self.device)
        step(hidden)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = step(hidden)

        def replay() -> torch.Tensor:
            graph.replay()
            return result

        return replay
