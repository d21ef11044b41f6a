"""Times a DDP training step on the preloaded library. Start it with launch.py."""

import argparse
import fcntl
import statistics
import time

import torch
import torch.distributed as dist
from torch_common import RANK, RANKS, Transformer, batch, take_gpu

WARM_UP = 5
REPEATS = 7
STEPS = 5


def measure(device: torch.device, group: dist.ProcessGroup) -> str:
    model = Transformer(1024, 6).to(device)
    ddp = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    optimizer = torch.optim.SGD(ddp.parameters(), lr=1e-3)
    tokens = batch(RANK, 4, 128).to(device)

    def milliseconds_a_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16):
                loss = ddp(tokens)
            loss.backward()
            optimizer.step()
        assert torch.isfinite(loss), loss
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000 / steps

    milliseconds_a_step(WARM_UP)
    times = [milliseconds_a_step(STEPS) for _ in range(REPEATS)]
    mebibytes = sum(parameter.nbytes for parameter in model.parameters()) / 2**20
    return (
        f"{mebibytes:.0f} MiB of gradients: {statistics.median(times):.2f} ms a step "
        f"(median of {REPEATS}, from {min(times):.2f} to {max(times):.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True, help="a new file through which the ranks meet")
    parser.add_argument("--blocks", type=int, nargs="+", default=[16], help="maxCTAs to try")
    parser.add_argument("--lock", help="jobs that name the same file take turns on the GPU")
    options = parser.parse_args()

    store = dist.FileStore(options.store, RANKS)
    with open(options.lock or options.store + ".lock", "a") as lock:
        if RANK == 0:
            fcntl.flock(lock, fcntl.LOCK_EX)
            store.set("turn", "ours")
        store.wait(["turn"])
        device = take_gpu()
        dist.init_process_group("nccl", store=store, world_size=RANKS, rank=RANK)
        for blocks in options.blocks:
            group_options = dist.ProcessGroupNCCL.Options()
            group_options.config.max_ctas = blocks
            result = measure(device, dist.new_group(pg_options=group_options))
            if RANK == 0:
                print(f"DDP on {RANKS} ranks, at most {blocks} blocks, {result}")
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
