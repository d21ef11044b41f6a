"""Runs a test's body on forked ranks. PyTorch is imported once, and only ranks touch a GPU."""

import datetime
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import ringfence

torch.set_num_threads(1)

FORK = multiprocessing.get_context("fork")
# Inductor takes a minute to compile for CPUs, and sees the same collectives.
COMPILER = os.environ.get("RF_TEST_COMPILER", "aot_eager")
GPUS = torch.cuda.device_count()
needs_gpu = pytest.mark.skipif(GPUS == 0, reason="needs a GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


class Rank:
    def __init__(self, rank, size, device, folder, barrier):
        self.rank, self.size, self.folder = rank, size, folder
        self.after, self.before = (rank + 1) % size, (rank - 1) % size
        self.last = rank == size - 1
        self.meet = barrier.wait
        self.device = torch.device(device, rank % GPUS if device == "cuda" else None)
        if device == "cuda":
            torch.cuda.set_device(self.device)
        self._ids = 0

    def communicator(self, **options):
        self._ids += 1
        path = self.folder / f"id{self._ids}"
        if self.rank == 0:
            path.write_bytes(ringfence.unique_id())
        self.meet()
        device = "cpu" if self.device.type == "cpu" else "gpu"
        return ringfence.Communicator(
            path.read_bytes(), self.rank, self.size, **{"device": device, **options}
        )

    def join_group(self, backend="ringfence", seconds=40, **options):
        dist.init_process_group(
            backend,
            f"file://{self.folder}/store",
            datetime.timedelta(seconds=seconds),
            self.size,
            self.rank,
            **options,
        )

    def values(self, count, rank=None, dtype=torch.float32):
        """So small that sums over a few ranks are exact in every type."""
        rank = self.rank if rank is None else rank
        return ((torch.arange(count) * (2 * rank + 1) + rank) % 13).to(self.device, dtype)

    def everyones(self, count, dtype=torch.float32):
        return torch.stack([self.values(count, rank, dtype) for rank in range(self.size)])

    def die(self):
        os._exit(0)


def expect(got, wanted):
    torch.testing.assert_close(got, wanted.to(got.dtype), rtol=0, atol=0)


def allow_deaths(device):
    if device == "cuda" and "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        pytest.skip("a rank dies, which can harm MPS's other clients")


def run(size, body, device="cpu", seconds=150):
    """Returns what each rank's body does, or None for a rank that died."""
    barrier = FORK.Barrier(size, timeout=seconds)

    def as_rank(rank, folder):
        try:
            result = body(Rank(rank, size, device, folder, barrier))
            if dist.is_initialized():
                dist.destroy_process_group()
            torch.save(result, folder / f"result{rank}")
        except BaseException:
            print(f"rank {rank}: {traceback.format_exc()}", file=sys.stderr, flush=True)
            barrier.abort()
            if dist.is_initialized():
                dist.distributed_c10d._abort_process_group()
            os._exit(1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ranks = [FORK.Process(target=as_rank, args=(rank, folder)) for rank in range(size)]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + seconds
        for process in ranks:
            process.join(max(0, deadline - time.monotonic()))
        codes = [process.exitcode for process in ranks]
        for process in ranks:
            process.kill()
            process.join()
        assert codes == [0] * size, "a rank failed, or hangs if its code is None"
        results = [folder / f"result{rank}" for rank in range(size)]
        return [torch.load(path) if path.exists() else None for path in results]
