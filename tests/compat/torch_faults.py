"""What PyTorch programs do when a peer is killed. Start it with launch.py --ranks 1, without MPS.

It forks the ranks of each trial, so PyTorch is imported once. This process never touches the GPU.
"""

import argparse
import ctypes
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch
import torch.distributed as dist
from meeting import SKIP
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch_common import Transformer, batch

FORK = multiprocessing.get_context("fork")
STEPS = 8
LONGEST_SECONDS = 90
# What PyTorch's watchdog does on an error: 3 is the default, and torchrun sets 1, which aborts.
ERROR_HANDLING = ("3", "1")


def start(ranks: int, folder: Path, body: Callable[[int], None]) -> list[BaseProcess]:
    def as_rank(rank: int) -> None:
        os.dup2(os.open(folder / f"stderr-{rank}", os.O_WRONLY | os.O_CREAT), 2)
        torch.cuda.set_device(rank % torch.cuda.device_count())
        body(rank)

    processes: list[BaseProcess] = [
        FORK.Process(target=as_rank, args=(rank,), daemon=True) for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    return processes


def finish(process: BaseProcess) -> int:
    process.join(LONGEST_SECONDS)
    if process.exitcode is None:
        process.kill()
        raise TimeoutError("a rank hangs")
    return process.exitcode


def await_file(path: Path) -> None:
    deadline = time.monotonic() + LONGEST_SECONDS
    while not path.exists():
        assert time.monotonic() < deadline, (path, stderr(path.parent, 0))
        time.sleep(0.001)


def stderr(folder: Path, rank: int) -> str:
    return (folder / f"stderr-{rank}").read_text(errors="replace")


def join_group(rank: int, ranks: int, folder: Path) -> torch.device:
    device = torch.device("cuda", torch.cuda.current_device())
    dist.init_process_group(
        "nccl", f"file://{folder}/store", world_size=ranks, rank=rank, device_id=device
    )
    return device


def train(rank: int, kind: str, folder: Path) -> None:
    """An ordinary script, which knows nothing of faults."""
    device = join_group(rank, 2, folder)
    model: nn.Module = Transformer(64, 2).to(device)
    if kind == "DDP":
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.2)
    else:
        policy = ModuleWrapPolicy({nn.TransformerEncoderLayer})
        model = FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    for step in range(STEPS):
        optimizer.zero_grad()
        model(batch(2 * step + rank, 4, 32).to(device)).backward()
        optimizer.step()
        unfinished = folder / f"unfinished-{rank}"
        torch.save([weights.detach().cpu() for weights in model.parameters()], unfinished)
        unfinished.rename(folder / f"checkpoint-{rank}-{step}")
    dist.destroy_process_group()


def train_healthy(kind: str, folder: Path) -> None:
    folder.mkdir()
    for rank, process in enumerate(start(2, folder, lambda rank: train(rank, kind, folder))):
        assert finish(process) == 0, stderr(folder, rank)


def train_and_lose(kind: str, healthy: Path, seed: int) -> tuple[int, int]:
    """Returns how many checkpoints were saved, and how many of those are wrong."""
    os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = ERROR_HANDLING[seed % 2]
    chance = random.Random(f"{kind} {seed}")
    victim, step = chance.randrange(2), chance.randrange(2, STEPS - 3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        processes = start(2, folder, lambda rank: train(rank, kind, folder))
        await_file(folder / f"checkpoint-{victim}-{step - 1}")
        before = time.monotonic()
        await_file(folder / f"checkpoint-{victim}-{step}")
        time.sleep(chance.random() * min(time.monotonic() - before, 0.2))
        processes[victim].kill()
        finish(processes[victim])
        assert finish(processes[1 - victim]) != 0, "the survivor noticed nothing"
        assert f"rank {victim} exited" in stderr(folder, 1 - victim), stderr(folder, 1 - victim)
        saved = list(folder.glob("checkpoint-*"))
        return len(saved), sum(
            not all(map(torch.equal, torch.load(path), torch.load(healthy / path.name)))
            for path in saved
        )


def check_checkpoints(folder: Path, losses: int, jobs: int) -> None:
    kinds = ("DDP", "FSDP")
    with ProcessPoolExecutor(jobs, FORK) as pool:
        list(pool.map(train_healthy, kinds, [folder / kind for kind in kinds]))
        trials = {
            pool.submit(train_and_lose, kind, folder / kind, seed): f"{kind} {seed}"
            for seed in range(losses)
            for kind in kinds
        }
        faults = 0
        for trial in as_completed(trials):
            if error := trial.exception():
                print(f"{trials[trial]}: {error!r}")
            else:
                saved, wrong = trial.result()
                print(f"{trials[trial]}: {wrong} of {saved} checkpoints are wrong")
            faults += 1 if error else wrong
    assert faults == 0


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


def check_never_asking(folder: Path) -> None:
    """As vLLM and SGLang call the library: through ctypes, with no thread that polls."""

    def serve(rank: int) -> None:
        nccl, comm, unique = ctypes.CDLL(None), ctypes.c_void_p(), UniqueId()
        if rank == 0:
            assert nccl.ncclGetUniqueId(ctypes.byref(unique)) == 0
            (folder / "new-id").write_bytes(bytes(unique))
            (folder / "new-id").rename(folder / "id")
        await_file(folder / "id")
        unique = UniqueId.from_buffer_copy((folder / "id").read_bytes())
        tensor = torch.empty(100_000, device="cuda")
        assert nccl.ncclCommInitRank(ctypes.byref(comm), 2, unique, rank) == 0
        data, count = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(len(tensor))
        float32, add = 7, 0
        for step in range(20):
            if rank == 1 and step == 10:
                os._exit(0)
            tensor.fill_(1)
            nccl.ncclAllReduce(data, data, count, float32, add, comm, None)
            assert bool(torch.all(tensor == 2 if step < 10 else tensor.isnan())), (step, tensor)

    for rank, process in enumerate(start(2, folder, serve)):
        assert finish(process) == 0, stderr(folder, rank)
    assert "ringfence: rank 0: " in stderr(folder, 0), stderr(folder, 0)
    assert "rank 1 exited or was killed" in stderr(folder, 0), stderr(folder, 0)


def check_shrink_group(folder: Path) -> None:
    def shrink(rank: int) -> None:
        tensor = torch.ones(1000, device=join_group(rank, 3, folder))
        dist.all_reduce(tensor)
        torch.cuda.synchronize()
        if rank == 2:
            os._exit(0)
        time.sleep(1)
        rest = dist.shrink_group([2], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        dist.all_reduce(tensor, group=rest)
        assert bool(torch.all(tensor == 6)), tensor
        os._exit(0)

    for rank, process in enumerate(start(3, folder, shrink)):
        assert finish(process) == 0, stderr(folder, rank)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--losses", type=int, default=2, help="for each of DDP and FSDP")
    parser.add_argument("--jobs", type=int, default=2, help="trials at a time")
    options = parser.parse_args()
    if torch.cuda.device_count() == 0 or "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        print("SKIP needs a GPU without MPS")
        return SKIP
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    # The watchdog waits four times this before it acts: a minute, by default.
    os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "250"
    # These load much of PyTorch, which every rank then inherits. They must not start CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    torch.use_deterministic_algorithms(True)
    torch.optim.SGD(nn.Linear(1, 1).parameters()).zero_grad()
    checks: dict[str, Callable[[Path], None]] = {
        "never_asking": check_never_asking,
        "shrink_group": check_shrink_group,
        "checkpoints": lambda folder: check_checkpoints(folder, options.losses, options.jobs),
    }
    failed = False
    for name, check in checks.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(Path(folder))
                print(f"PASS {name}")
            except (AssertionError, TimeoutError) as error:
                print(f"FAIL {name}: {error}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
