"""Times training and decoding steps on the preloaded library. Start it with launch.py."""

import argparse
import contextlib
import fcntl
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import TextIO

import torch
import torch.distributed as dist
from meeting import RANK, RANKS
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch_common import Transformer, batch, take_gpu
from torch_decoder import Decoder

WARM_UP = 3
REPEATS = 7
STEPS = 5

# Makes one step, and returns a tensor that must be finite.
Step = Callable[[], torch.Tensor]
Steps = Iterator[tuple[str, Step]]


def training_step(model: nn.Module, device: torch.device) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    tokens = batch(RANK, 4, 128).to(device)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16):
            loss = model(tokens)
        loss.backward()
        optimizer.step()
        return loss

    return step


def ddp(device: torch.device, group: dist.ProcessGroup) -> Steps:
    with device:
        model = Transformer(1024, 6)
    wrapped = nn.parallel.DistributedDataParallel(model, process_group=group)
    yield "DDP", training_step(wrapped, device)


def fsdp(device: torch.device, group: dist.ProcessGroup) -> Steps:
    with device:
        model = Transformer(1024, 6)
    mesh = DeviceMesh.from_group(group, device.type)
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh)
    yield "FSDP", training_step(model, device)


def decoding(device: torch.device, group: dist.ProcessGroup) -> Steps:
    decoder = Decoder(device, group)
    for rows in (1, 8, 32):
        yield f"decoding {rows}", decoder.captured(decoder.step, rows)


def fused_decoding(device: torch.device, group: dist.ProcessGroup) -> Steps:
    """Through the Python package, whichever library is preloaded."""
    import ringfence

    shared = [ringfence.unique_id() if RANK == 0 else b""]
    dist.broadcast_object_list(shared, group=group)
    blocks = group._get_backend(device).options.config.max_ctas
    decoder = Decoder(device, group)
    with ringfence.Communicator(shared[0], RANK, RANKS, device="gpu", max_blocks=blocks) as comm:
        for rows in (1, 8, 32):
            step = decoder.captured(functools.partial(decoder.fused_step, comm), rows)
            yield f"fused decoding {rows}", step


WORKLOADS = {workload.__name__: workload for workload in (ddp, fsdp, decoding, fused_decoding)}


class Turns:
    """Jobs that name the same file run their repeats in turn, once all of them are ready."""

    def __init__(self, file: TextIO, jobs: int, ranks: dist.ProcessGroup) -> None:
        self.file, self.jobs, self.ranks = file, jobs, ranks
        self.meetings = 0

    def await_jobs(self) -> None:
        self.meetings += 1
        dist.barrier(self.ranks)
        if RANK == 0:
            print(end=".", file=self.file, flush=True)
            deadline = time.monotonic() + 120
            while self.file.seek(0, 2) < self.meetings * self.jobs:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"fewer than {self.jobs} jobs came to {self.file.name}")
                time.sleep(0.001)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.await_jobs()
        if RANK == 0:
            fcntl.flock(self.file, fcntl.LOCK_EX)
        dist.barrier(self.ranks)
        yield
        dist.barrier(self.ranks)
        fcntl.flock(self.file, fcntl.LOCK_UN)
        self.await_jobs()


def milliseconds_a_step(step: Step, steps: int, turns: Turns) -> float:
    with turns.turn():
        step()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            result = step()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        assert torch.isfinite(result).all(), result
    return seconds * 1000 / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True, help="a new file through which the ranks meet")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=["ddp", "fsdp", "decoding"])
    parser.add_argument("--blocks", type=int, nargs="+", default=[16], help="maxCTAs to try")
    parser.add_argument("--lock", help="a new file: jobs that name it take turns on the GPU")
    parser.add_argument("--jobs", type=int, default=1, help="how many name it")
    options = parser.parse_args()
    if any("decoding" in name for name in options.only) and 8 % RANKS != 0:
        parser.error("decoding needs 1, 2, 4 or 8 ranks")

    device = take_gpu()
    store = dist.FileStore(options.store, RANKS)
    dist.init_process_group("nccl", store=store, world_size=RANKS, rank=RANK)
    with open(options.lock or options.store + ".lock", "a") as file:
        turns = Turns(file, options.jobs, dist.new_group(backend="gloo"))
        for blocks in options.blocks:
            group_options = dist.ProcessGroupNCCL.Options()
            group_options.config.max_ctas = blocks
            group = dist.new_group(pg_options=group_options)
            for workload in options.only:
                steps = WORKLOADS[workload](device, group)
                while True:
                    # Two jobs' collectives at once might leave no room for each other's late ranks.
                    with turns.turn():
                        name, step = next(steps, ("", None))
                        torch.cuda.synchronize()
                    if step is None:
                        break
                    first = milliseconds_a_step(step, WARM_UP, turns)
                    times = [milliseconds_a_step(step, STEPS, turns) for _ in range(REPEATS)]
                    if RANK == 0:
                        print(
                            f"{name} on {RANKS} ranks, at most {blocks} blocks: "
                            f"{statistics.median(times):.3f} ms a step, from {min(times):.3f} to "
                            f"{max(times):.3f}; {first:.3f} at first"
                        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
