"""Times the torch.distributed backend beside Gloo on CPUs, or beside "nccl" on GPUs.

    torchrun --standalone --nproc-per-node 2 bench/torch_backend.py cpu

Both backends run in the same processes, and their repeats alternate. A ratio is the peer's time
over ours.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

REPEATS = 9
REPEAT_SECONDS = 0.05
# Fewer than fill a stream's queue, after which a launch would wait for the GPU.
ENQUEUED_CALLS = 200

Step = Callable[[], object]
# Its name, and its step on a group.
Case = tuple[str, Callable[[dist.ProcessGroup], Step]]


def collectives(device: torch.device) -> Iterator[Case]:
    """A size is that of the larger tensor."""
    for size in (4**power * 1024 for power in range(1, 10)):
        size = min(size, 128 * 2**20)
        whole = torch.rand(size // 4, device=device)
        part = whole.chunk(dist.get_world_size())[0].clone()
        # Sums in place grow to infinity, which costs a processor no more time.
        for call, tensors in (
            (dist.all_reduce, (whole,)),
            (dist.all_gather_into_tensor, (whole, part)),
            (dist.reduce_scatter_tensor, (part, whole)),
        ):
            yield f"{call.__name__}: {size // 1024} KiB", on_group(call, *tensors)


def on_group(call: Callable[..., object], *tensors: torch.Tensor) -> Callable[..., Step]:
    return lambda group: lambda: call(*tensors, group=group)


def training(model: nn.Module, inputs: torch.Tensor) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=inputs.is_cuda):
            loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()

    return step


def cpu_steps(device: torch.device) -> Iterator[Case]:
    """On one sample, so that there is little to compute."""

    def ddp(width: int, group: dist.ProcessGroup) -> Step:
        model = nn.Sequential(*(nn.Linear(width, width) for _ in range(16)))
        wrapped = nn.parallel.DistributedDataParallel(model, process_group=group)
        return training(wrapped, torch.randn(1, width))

    for width in (256, 1024):
        yield f"DDP: {width**2 // 2**14} MiB of gradients", functools.partial(ddp, width)


def gpu_steps(device: torch.device) -> Iterator[Case]:
    inputs = torch.randn(4, 128, 1024, device=device)

    def transformer() -> nn.Sequential:
        layers = (nn.TransformerEncoderLayer(1024, 4, 4096, 0, batch_first=True) for _ in range(6))
        with device:
            return nn.Sequential(*layers)

    def ddp(group: dist.ProcessGroup) -> Step:
        model = nn.parallel.DistributedDataParallel(transformer(), process_group=group)
        return training(model, inputs)

    def fsdp(group: dist.ProcessGroup) -> Step:
        model = transformer()
        for module in (*model, model):
            fully_shard(module, mesh=DeviceMesh.from_group(group, "cuda"))
        return training(model, inputs)

    yield "DDP: 288 MiB of gradients", ddp
    yield "FSDP2: 288 MiB of gradients", fsdp


def enqueues(device: torch.device) -> Iterator[Case]:
    part = torch.zeros(256, device=device)
    whole = part.repeat(dist.get_world_size())
    yield "host time: all_reduce", on_group(dist.all_reduce, part)
    yield "host time: all_gather", on_group(dist.all_gather_into_tensor, whole, part)
    yield (
        "host time: async all_reduce and wait",
        lambda group: lambda: dist.all_reduce(part, group=group, async_op=True).wait(),
    )


def seconds_a_step(step: Step, steps: int, device: torch.device, host_only: bool) -> float:
    """On the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    end = time.perf_counter()
    if device.type == "cuda":
        torch.cuda.synchronize()
    seconds = torch.tensor((end if host_only else time.perf_counter()) - start)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds) / steps


def compare(name: str, steps: list[Step], device: torch.device) -> float:
    host_only = name.startswith("host time")
    for step in steps:
        seconds_a_step(step, 2, device, False)
    longest = max(seconds_a_step(step, 1, device, False) for step in steps)
    count = ENQUEUED_CALLS if host_only else int(REPEAT_SECONDS / longest) + 1
    count = max(count, 5 if device.type == "cuda" else 1)
    repeats = [[seconds_a_step(s, count, device, host_only) for s in steps] for _ in range(REPEATS)]
    ours, peer = (
        sorted(1e6 * seconds for seconds in times) for times in zip(*repeats, strict=True)
    )
    ratio: float = statistics.median(peer) / statistics.median(ours)
    if dist.get_rank() == 0:
        shown = (f"{statistics.median(t):10.1f} ({t[0]:.1f} to {t[-1]:.1f})" for t in (ours, peer))
        print(f"{name:40} {ratio:6.2f}", *shown, flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cpu", "cuda"))
    device = torch.device(parser.parse_args().device)
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group("gloo")
    peer = "gloo" if device.type == "cpu" else "nccl"
    groups = [dist.new_group(backend=backend) for backend in ("ringfence", peer)]
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks, PyTorch {torch.__version__}: the ratio, then")
        print(f"microseconds on Ringfence and on {peer}, as the median (and range) of {REPEATS}")
    for cases in (collectives, cpu_steps) if device.type == "cpu" else (enqueues, gpu_steps):
        ratios = [
            compare(name, [make(group) for group in groups], device) for name, make in cases(device)
        ]
        if dist.get_rank() == 0:
            mean = statistics.geometric_mean(ratios)
            print(f"{cases.__name__}: geometric mean {mean:.2f}, worst {min(ratios):.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
