"""Checks unmodified PyTorch on the preloaded library. Start it with launch.py.

One start serves every check, since importing PyTorch takes longer than all of them together.
"""

import argparse
import contextlib
import datetime
import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from meeting import RANK, RANKS
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch_common import Transformer, batch, take_gpu

STEPS = 8
ROWS_PER_RANK = 4
LOSS_TOLERANCE = 1e-4
TIMEOUT = datetime.timedelta(seconds=60)


def values(rank: int, count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """On the CPU. So small that sums over a few ranks are exact in every type."""
    return ((torch.arange(count) * (2 * rank + 1) + rank) % 13).to(dtype)


def total(ranks: range, count: int) -> torch.Tensor:
    return torch.stack([values(rank, count) for rank in ranks]).sum(0)


def expect(got: torch.Tensor, wanted: torch.Tensor) -> None:
    torch.testing.assert_close(got.cpu(), wanted.to(got.dtype), rtol=0, atol=0)


def expect_sum(device: torch.device, ranks: range, group: dist.ProcessGroup = None) -> None:
    tensor = values(RANK, 1000).to(device)
    dist.all_reduce(tensor, group=group)
    expect(tensor, total(ranks, 1000))


def check_all_reduce(device: torch.device) -> None:
    for count in (0, 1, 1001, 300_001):
        everyone = torch.stack([values(rank, count) for rank in range(RANKS)])
        for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.uint8):
            for op, wanted in (
                (dist.ReduceOp.SUM, everyone.sum(0)),
                (dist.ReduceOp.MAX, everyone.amax(0)),
                (dist.ReduceOp.MIN, everyone.amin(0)),
            ):
                tensor = values(RANK, count, dtype).to(device)
                dist.all_reduce(tensor, op)
                expect(tensor, wanted)
    tensor = values(RANK, 1001).to(device)
    dist.all_reduce(tensor, dist.ReduceOp.AVG)
    torch.testing.assert_close(tensor.cpu(), total(range(RANKS), 1001) / RANKS)


def check_other_collectives(device: torch.device) -> None:
    count, root = 70_001, RANKS - 1
    everyone = torch.stack([values(rank, count) for rank in range(RANKS)])
    mine = everyone[RANK].to(device)

    tensor = mine.clone()
    dist.broadcast(tensor, root)
    expect(tensor, everyone[root])

    tensor = mine.clone()
    dist.reduce(tensor, root)
    if root == RANK:
        expect(tensor, everyone.sum(0))

    gathered = torch.zeros(RANKS * count, device=device)
    dist.all_gather_into_tensor(gathered, mine)
    expect(gathered, everyone.flatten())

    dist.reduce_scatter_tensor(tensor, values(RANK, RANKS * count).to(device))
    expect(tensor, total(range(RANKS), RANKS * count).chunk(RANKS)[RANK])

    parts = [torch.zeros_like(mine) for _ in range(RANKS)] if root == RANK else None
    dist.gather(mine, parts, root)
    if parts:
        expect(torch.stack(parts), everyone)
    dist.scatter(tensor, parts, root)
    expect(tensor, everyone[RANK])

    words = [""] * RANKS
    dist.all_gather_object(words, "x" * RANK)
    assert words == ["x" * rank for rank in range(RANKS)], words
    dist.barrier()


def check_sub_groups(device: torch.device) -> None:
    halves = [range(first, RANKS, 2) for first in (0, 1)]
    groups = [dist.new_group(list(half), TIMEOUT) for half in halves]
    expect_sum(device, halves[RANK % 2], groups[RANK % 2])
    expect_sum(device, range(RANKS))


def check_batch_isend_irecv(device: torch.device) -> None:
    after, before = (RANK + 1) % RANKS, (RANK - 1) % RANKS
    counts = (3, 2_000_003)
    received = [torch.zeros(count, device=device) for count in counts]
    calls = [dist.P2POp(dist.isend, values(RANK, count).to(device), after) for count in counts]
    calls += [dist.P2POp(dist.irecv, tensor, before) for tensor in received]
    for work in dist.batch_isend_irecv(calls):
        work.wait()
    for tensor in received:
        expect(tensor, values(before, len(tensor)))


def check_send_recv(device: torch.device) -> None:
    tensor = values(RANK, 5000).to(device)
    if RANK == 0:
        dist.send(tensor, 1)
    elif RANK == 1:
        dist.recv(tensor, 0)
        expect(tensor, values(0, 5000))
    dist.barrier()


def check_send_before_receive(device: torch.device) -> None:
    after, before = (RANK + 1) % RANKS, (RANK - 1) % RANKS
    for count in (1, 2**20):
        received = torch.zeros(count, device=device)
        sent = dist.isend(values(RANK, count).to(device), after)
        expect_sum(device, range(RANKS))
        dist.irecv(received, before).wait()
        sent.wait()
        expect(received, values(before, count))


def check_all_to_all(device: torch.device) -> None:
    def exchange(size: Callable[[int, int], int], even: bool) -> None:
        sent = [values(RANK * RANKS + to, size(RANK, to)) for to in range(RANKS)]
        wanted = [values(peer * RANKS + RANK, size(peer, RANK)) for peer in range(RANKS)]
        splits = [] if even else [[len(part) for part in parts] for parts in (wanted, sent)]
        received = torch.zeros_like(torch.cat(wanted), device=device)
        dist.all_to_all_single(received, torch.cat(sent).to(device), *splits)
        expect(received, torch.cat(wanted))
        if device.type != "cpu":  # Gloo lacks the form with lists
            parts = [torch.zeros_like(part, device=device) for part in wanted]
            dist.all_to_all(parts, [part.to(device) for part in sent])
            expect(torch.cat(parts), torch.cat(wanted))

    exchange(lambda sender, receiver: 40_001, even=True)
    exchange(lambda sender, receiver: (sender + 2 * receiver) % 3 * 1001, even=False)


def train(model: nn.Module, device: torch.device, rows: slice) -> torch.Tensor:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = model(batch(step, RANKS * ROWS_PER_RANK, 32)[rows].to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def check_training(device: torch.device, wrap: Callable[[Transformer], nn.Module]) -> list[float]:
    """The ranks together must learn as one process does from the whole batch."""
    alone = train(Transformer(128, 2).to(device), device, slice(None))
    assert alone[-1] < 0.95 * alone[0], f"the model doesn't learn: {alone}"
    rows = slice(RANK * ROWS_PER_RANK, (RANK + 1) * ROWS_PER_RANK)
    losses = train(wrap(Transformer(128, 2).to(device)), device, rows)
    dist.all_reduce(losses)
    losses /= RANKS
    torch.testing.assert_close(losses, alone, rtol=LOSS_TOLERANCE, atol=0)
    return [float(loss) for loss in losses.cpu()]


def check_ddp(device: torch.device) -> list[float]:
    return check_training(
        device, lambda model: nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.5)
    )


def check_fsdp(device: torch.device) -> list[float]:
    policy = ModuleWrapPolicy({nn.TransformerEncoderLayer})
    return check_training(
        device,
        lambda model: FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=device),
    )


def check_fsdp2(device: torch.device) -> list[float]:
    def shard(model: Transformer) -> nn.Module:
        mesh = init_device_mesh(device.type, (RANKS,))
        for module in (*model.layers, model):
            fully_shard(module, mesh=mesh)
        return model

    return check_training(device, shard)


def check_premultiplied_sum(device: torch.device) -> None:
    wanted = torch.stack([values(rank, 1001) * (rank + 0.5) for rank in range(RANKS)]).sum(0)
    for factor in (RANK + 0.5, torch.tensor([RANK + 0.5], device=device)):
        tensor = values(RANK, 1001).to(device)
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        expect(tensor, wanted)


def check_split_group(device: torch.device) -> None:
    halves = [range(first, RANKS, 2) for first in (0, 1)]
    group = dist.split_group(split_ranks=[list(half) for half in halves])
    expect_sum(device, halves[RANK % 2], group)


def check_config(device: torch.device) -> None:
    options = dist.ProcessGroupNCCL.Options()
    options.config.blocking = 0
    options.config.max_ctas = 2
    expect_sum(device, range(RANKS), dist.new_group(timeout=TIMEOUT, pg_options=options))


def check_graph(device: torch.device) -> None:
    tensor = torch.zeros(1000, device=device)
    dist.all_reduce(tensor)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(tensor)
    for scale in (1, 2, 3):
        tensor.copy_(values(RANK, 1000) * scale)
        graph.replay()
        expect(tensor, total(range(RANKS), 1000) * scale)
        expect_sum(device, range(RANKS))


def check_estimator(device: torch.device) -> None:
    times = []
    for count in (1000, 10_000_000):
        tensor = values(RANK, count).to(device)
        with dist._time_estimator(device=device) as estimator:
            dist.all_reduce(tensor)
        times.append(estimator.estimated_time)
        expect(tensor, values(RANK, count))
    assert 0 < times[0] < times[1], times
    expect_sum(device, range(RANKS))


def check_profile(device: torch.device) -> None:
    small, large = (torch.ones(count, device=device) for count in (2**10, 2**22))
    with torch.profiler.profile() as profile:
        for tensor in (small, large):
            whole = tensor.repeat(RANKS)
            dist.all_reduce(tensor)
            dist.broadcast(tensor, 0)
            dist.all_gather_into_tensor(whole, tensor)
            dist.reduce_scatter_tensor(tensor, whole)
        torch.cuda.synchronize()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    ours = [e for e in events if e.get("cat") == "kernel" and "ringfence_" in e["name"]]
    named = [e["args"].get("Collective name") for e in sorted(ours, key=lambda e: e["ts"])]
    if RANK == 0:
        print(f"the profile has {[(e['name'], e['args'].get('Collective name')) for e in ours]}")
    assert named == ["allreduce", "broadcast", "_allgather_base", "_reduce_scatter_base"] * 2, named


def check_wrong_size(device: torch.device) -> None:
    # Otherwise PyTorch's watchdog ends the process with the message, and nothing can be caught.
    os.environ["TORCH_NCCL_BLOCKING_WAIT"] = "1"
    group = dist.new_group(timeout=TIMEOUT)
    del os.environ["TORCH_NCCL_BLOCKING_WAIT"]
    expect_sum(device, range(RANKS), group)

    tensor = torch.ones(1022 if RANK == 1 else 1024, device=device)
    message = "nothing was raised"
    try:
        # wait() asks for errors before it asks whether the kernel has ended, so it can miss one
        # that comes in between. The second call cannot.
        for _ in range(2):
            dist.all_reduce(tensor, group=group, async_op=True).wait()
            torch.cuda.synchronize()
    except RuntimeError as error:
        message = str(error)
    dist.distributed_c10d._abort_process_group(group)
    if RANK == 1:
        print(f"rank 1 caught: {message!r}")
    assert "1022 x float32" in message and "1024 x float32" in message, message
    expect_sum(device, range(RANKS))


Check = Callable[[torch.device], list[float] | None]
ON_ANY_DEVICE: list[Check] = [
    check_all_reduce,
    check_other_collectives,
    check_ddp,
    check_fsdp2,
    check_sub_groups,
    check_batch_isend_irecv,
    check_send_recv,
    check_send_before_receive,
    check_all_to_all,
]
ON_GPUS: list[Check] = [
    check_fsdp,
    check_premultiplied_sum,
    check_split_group,
    check_wrong_size,
    check_config,
    check_estimator,
    check_profile,
    check_graph,
]
CHECKS = {check.__name__.removeprefix("check_"): check for check in ON_ANY_DEVICE + ON_GPUS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init-method", default="env://", help="where the ranks meet")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--losses", type=Path, help="write the losses here, as JSON")
    parser.add_argument("--gloo", action="store_true", help="try the checks themselves, on CPUs")
    options = parser.parse_args()
    if RANKS < 2:
        parser.error("the checks need at least 2 ranks")

    device = torch.device("cpu") if options.gloo else take_gpu()
    dist.init_process_group(
        "gloo" if options.gloo else "nccl",
        options.init_method,
        TIMEOUT,
        world_size=RANKS,
        rank=RANK,
        device_id=None if options.gloo else device,
    )
    failed = False
    losses = {}
    for name in options.only:
        if options.gloo and CHECKS[name] in ON_GPUS:
            continue
        try:
            if (result := CHECKS[name](device)) is not None:
                losses[name] = result
            if RANK == 0:
                print(f"PASS {name}")
        except Exception:
            print(f"FAIL {name} on rank {RANK}\n{traceback.format_exc()}")
            failed = True
        if RANK == 0 and options.losses:
            options.losses.write_text(json.dumps(losses))
    with contextlib.suppress(RuntimeError) if failed else contextlib.nullcontext():
        dist.barrier()
        dist.destroy_process_group()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
