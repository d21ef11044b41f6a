"""A mixture-of-experts layer that learns, with its experts spread over the ranks:

torchrun --standalone --nproc-per-node 4 expert_layer.py
"""

import os
import sys

import torch
from torch import Tensor, nn

import ringfence
from ringfence.torch import ops

CONFIG = ringfence.ExpertsConfig(experts=8, top_k=2, hidden=64, max_tokens=48)


def make_router() -> nn.Module:
    torch.manual_seed(0)  # every rank has the same
    return nn.Linear(CONFIG.hidden, CONFIG.experts, bias=False)


def make_expert(number: int) -> nn.Module:
    torch.manual_seed(1 + number)
    return nn.Sequential(nn.Linear(CONFIG.hidden, 128), nn.SiLU(), nn.Linear(128, CONFIG.hidden))


class ExpertLayer(nn.Module):
    """Computes in float32. Tokens travel in bfloat16."""

    def __init__(self, exchange: ringfence.Experts) -> None:
        super().__init__()
        self.exchange = exchange
        first, count = exchange.info.first_expert, exchange.info.local_experts
        self.router = make_router()
        self.experts = nn.ModuleList(make_expert(first + local) for local in range(count))

    def forward(self, tokens: Tensor) -> Tensor:
        weights, indices = self.router(tokens).softmax(-1).topk(CONFIG.top_k)
        arrived = ops.dispatch(self.exchange, tokens.bfloat16(), indices)
        # This waits for the GPU. A grouped matrix product would take the counts where they are.
        counts = arrived.counts.tolist()
        groups = arrived.rows[: sum(counts)].float().split(counts)
        outputs = [expert(rows) for expert, rows in zip(self.experts, groups, strict=True)]
        return ops.combine(self.exchange, arrived, torch.cat(outputs).bfloat16(), weights).float()


def main() -> int:
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    device = "cuda" if on_gpu else "cpu"
    with (
        ringfence.Communicator.from_torchrun(device="gpu" if on_gpu else "cpu") as comm,
        ringfence.Experts(comm, CONFIG) as exchange,
    ):
        layer = ExpertLayer(exchange).to(device)
        optimizer = torch.optim.Adam(layer.parameters(), lr=0.01)
        torch.manual_seed(100 + comm.rank)
        losses = []
        for step in range(61):
            # The ranks' batches differ in length.
            tokens = torch.randn(CONFIG.max_tokens - comm.rank % 8, CONFIG.hidden, device=device)
            loss = nn.functional.mse_loss(layer(tokens), tokens.flip(-1))
            optimizer.zero_grad()
            loss.backward()
            for parameter in layer.router.parameters():
                comm.all_reduce(parameter.grad)  # an expert's gradient is whole already
            optimizer.step()
            losses.append(loss.item())
            if comm.rank == 0 and step % 20 == 0:
                print(f"step {step:2}: loss {losses[-1]:.4f}")
    return 0 if losses[-1] < losses[0] / 2 else 1


if __name__ == "__main__":
    sys.exit(main())
