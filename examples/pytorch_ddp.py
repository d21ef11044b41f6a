"""Ordinary PyTorch DDP. It runs on Ringfence as a backend, or unchanged through one preload:

torchrun --standalone --nproc-per-node 2 pytorch_ddp.py --backend ringfence
NCCL_DEBUG=WARN ringfence run torchrun --standalone --nproc-per-node 2 pytorch_ddp.py
"""

import argparse
import os
import sys

import torch
import torch.distributed as dist
from torch import nn


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--init-method", default="env://", help="where the ranks meet")
    parser.add_argument("--backend", default="nccl")
    options = parser.parse_args()
    if options.backend == "nccl" and not torch.cuda.is_available():
        print("skipped: PyTorch sees no GPU")
        return 77

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = None
    if torch.cuda.is_available():
        # Ranks share GPUs where there are too few.
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(
        options.backend, options.init_method, world_size=ranks, rank=rank, device_id=device
    )

    torch.manual_seed(rank)  # each rank has samples of its own
    layers = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 1))
    model = nn.parallel.DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

    losses = []
    for step in range(101):
        inputs = torch.randn(128, 16, device=device)
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()  # DDP averages the gradients here, bucket by bucket
        optimizer.step()
        if step % 20 == 0:
            mean = loss.detach() / ranks
            dist.all_reduce(mean)
            losses.append(mean.item())
            if rank == 0:
                print(f"step {step:3}: loss {losses[-1]:.4f}")

    dist.destroy_process_group()
    return 0 if losses[-1] < losses[0] / 10 else 1


if __name__ == "__main__":
    sys.exit(main())
