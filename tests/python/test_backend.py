"""torch.distributed's calls on the backend "ringfence"."""

import gc
import sys
import time
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import expect, needs_gpu, on_each_device, run

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
OP = dist.ReduceOp


def check_reductions(me, call):
    for count in (0, 1, 70_001):
        for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool):
            parts = me.everyones(count, dtype)
            for op, wanted in ((OP.SUM, parts.sum(0)), (OP.MIN, parts.amin(0))):
                call(dist.all_reduce, got := parts[me.rank].clone(), op)
                expect(got, wanted)
    parts = me.everyones(24) * 3
    for op, wanted in (
        (OP.AVG, parts.sum(0) / 3),
        (OP.PRODUCT, parts.prod(0)),
        (dist._make_nccl_premul_sum(0.5), parts.sum(0) / 2),
        (dist._make_nccl_premul_sum(torch.tensor([2.0], device=me.device)), parts.sum(0) * 2),
    ):
        call(dist.all_reduce, got := parts[me.rank].clone(), op)
        expect(got, wanted)
    images = parts.view(3, 1, 2, 3, 4)
    call(dist.all_reduce, got := images[me.rank].to(memory_format=torch.channels_last))
    expect(got, images.sum(0))
    call(dist.reduce, got := parts[me.rank].clone(), 2)
    expect(got, parts.sum(0) if me.last else parts[me.rank])

    call(dist.reduce_scatter_tensor, got := me.values(8), parts[me.rank])
    expect(got, parts.sum(0).chunk(3)[me.rank])
    for sizes in ([8, 8, 8], [0, 5, 19]):
        call(dist.reduce_scatter, got := me.values(sizes[me.rank]), [*parts[me.rank].split(sizes)])
        expect(got, parts.sum(0).split(sizes)[me.rank])


def check_moves(me, call):
    for dtype in (torch.float32, torch.int16, torch.complex64):
        parts = me.everyones(30_000, dtype)
        mine = parts[me.rank]
        call(dist.broadcast, got := mine.clone(), 1)
        expect(got, parts[1])
        call(dist.all_gather_into_tensor, got := torch.zeros_like(parts).flatten(), mine)
        expect(got, parts.flatten())
        columns = torch.zeros_like(parts.T.contiguous())
        call(dist.all_gather, [*columns.unbind(1)], mine)
        expect(columns, parts.T)
        call(dist.all_to_all_single, got := torch.zeros_like(mine), mine)
        expect(got, parts.view(3, 3, -1)[:, me.rank].flatten())
    parts = me.everyones(12)
    mine = parts[me.rank]
    call(dist.gather, mine, got := [*torch.zeros_like(parts)] if me.last else None, 2)
    if me.last:
        expect(torch.stack(got), parts)
    call(dist.scatter, got := torch.zeros_like(mine), [*parts] if me.last else None, 2)
    expect(got, mine)

    call(dist.all_gather, got := [me.values(rank * 5) for rank in range(3)], mine[: me.rank * 5])
    expect(torch.cat(got), torch.cat([parts[rank, : rank * 5] for rank in range(3)]))
    rows = [0, 1, 2]  # that each rank sends to ranks 0, 1 and 2
    wanted = parts.view(3, 3, 4).split(rows, 1)[me.rank]
    got = torch.zeros(3 * me.rank, 4, device=me.device)
    call(dist.all_to_all_single, got, mine.view(3, 4), [me.rank] * 3, rows)
    expect(got, wanted.flatten(0, 1))
    call(dist.all_to_all, got := [*torch.zeros_like(wanted)], [*mine.view(3, 4).split(rows)])
    expect(torch.stack(got), wanted)
    call(dist.barrier)


@on_each_device
@pytest.mark.parametrize("how", ["in line", "wait", "future"])
def test_every_collective_gives_the_right_values(device, how):
    def call(function, *arguments):
        work = function(*arguments, async_op=how != "in line")
        if how == "wait":
            assert work.wait()
        if how == "future":
            assert isinstance(work.get_future().wait(), list)

    def body(me):
        me.join_group()
        check_reductions(me, call)
        check_moves(me, call)

    run(3, body, device)


@on_each_device
def test_coalesced_functional_and_object_calls(device):
    def body(me):
        me.join_group(device_id=me.device if device == "cuda" else None)
        group = dist.group.WORLD
        assert (group.name(), dist.get_backend()) == ("ringfence", "ringfence")
        parts = [me.everyones(count) for count in (6, 60_000)]
        sums = [part.sum(0) for part in parts]

        def mine():
            return [part[me.rank].clone() for part in parts]

        dist.all_reduce_coalesced(got := mine())
        expect(torch.cat(got), torch.cat(sums))
        lists = [[torch.zeros_like(part[0]) for part in parts] for _ in range(2)]
        dist.all_gather_coalesced(lists, mine(), async_op=True).wait()
        expect(torch.stack([torch.cat(each) for each in lists]), torch.cat(parts, 1))
        for block_device in (None, me.device):
            with dist._coalescing_manager(device=block_device, async_ops=True) as block:
                for tensor in (got := mine()):
                    dist.all_reduce(tensor)
            block.wait()
            expect(torch.cat(got), torch.cat(sums))

        for got, part in zip(
            functional.all_gather_into_tensor_coalesced(mine(), group), parts, strict=True
        ):
            expect(got + 0, part.flatten())
        expect(
            functional.reduce_scatter_tensor(mine()[1], "sum", 0, group) + 0,
            sums[1].chunk(2)[me.rank],
        )
        expect(
            functional.all_to_all_single(mine()[0], None, None, group) + 0,
            parts[0].chunk(2, 1)[me.rank].flatten(),
        )
        group.allreduce(got := mine()[0]).wait()
        expect(got, sums[0])

        dist.all_gather_object(words := ["", ""], "x" * me.rank)
        assert words == ["", "x"]

    run(2, body, device)


@on_each_device
def test_sends_and_receives(device):
    def body(me):
        me.join_group()
        # Only two ranks call, before any collective.
        if me.rank == 0:
            dist.send(me.values(5), 2, tag=4)
        if me.rank == 2:
            assert dist.recv(got := me.values(5), 0, tag=4) == 0
            expect(got, me.values(5, 0))
        dist.barrier()

        count = 2_000_003  # more than is buffered
        peers = (me.before, me.after, me.rank)
        got = [me.values(count) * 0 for _ in peers]
        batch = [dist.P2POp(dist.irecv, *pair) for pair in zip(got, peers, strict=True)]
        batch += [dist.P2POp(dist.isend, me.values(count), peer) for peer in peers]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        expect(torch.stack(got), me.everyones(count)[peers, :])

        sent = dist.isend(me.values(7), me.after)
        dist.all_reduce(me.values(7))
        dist.recv(got := me.values(7), me.before)
        sent.wait()
        expect(got, me.values(7, me.before))

    run(3, body, device)


def test_a_batch_is_told_from_single_calls():
    """GPU ranks depend on it, and PyTorch doesn't promise it."""

    def body(me):
        from ringfence.torch import _group

        me.join_group()
        lengths = []
        _group.ProcessGroup._transfer = lambda *_: lengths.append(_group._batch_length())
        dist.batch_isend_irecv([dist.P2POp(op, me.values(1), 0) for op in (dist.isend, dist.irecv)])
        dist.isend(me.values(1), 0)
        assert lengths == [2, 2, 1]

    run(1, body)


@on_each_device
def test_sub_groups_have_their_own_names_and_ranks(device):
    def body(me):
        me.join_group()
        pair, single = dist.new_group([0, 2], group_desc="ends"), dist.new_group([1])
        group = single if me.rank == 1 else pair
        assert group.group_name not in ("", dist.group.WORLD.group_name)
        assert me.rank == 1 or group.group_desc == "ends"
        got = functional.all_reduce(me.values(9), "sum", group)
        expect(got + 0, me.everyones(9)[dist.get_process_group_ranks(group)].sum(0))
        dist.destroy_process_group(group)
        dist.all_reduce(got := me.values(9))
        expect(got, me.everyones(9).sum(0))

    run(3, body, device)


def test_a_store_can_serve_one_group_after_another():
    def body(me):
        store = dist.FileStore(str(me.folder / "store"), 2)
        for _ in range(2):
            dist.init_process_group("ringfence", store=store, rank=me.rank, world_size=2)
            dist.all_reduce(got := me.values(9))
            expect(got, me.everyones(9).sum(0))
            dist.destroy_process_group()
            time.sleep(0.2 if me.rank == 0 else 0)  # so that the other finds the old id first

    run(2, body)


@on_each_device
def test_an_async_call_overlaps_and_keeps_its_tensors(device):
    def body(me):
        me.join_group()
        dist.all_reduce(me.values(1))
        count, wanted = 100_000, me.everyones(100_000).flatten()
        got = torch.zeros_like(wanted)
        assert torch.full((count,), -1.0, device=me.device).sum() == -count
        if me.rank == 0:
            dist.all_gather_into_tensor(got, me.values(count), async_op=True)  # both are dropped
            work = dist.all_reduce(me.values(1), async_op=True)
            gc.collect()
            # These would get the input's memory, and on a GPU would be behind the waiting call.
            others = [torch.full((count,), -1.0, device=me.device) for _ in range(4)]
            assert others[0].sum() == -count and not work.is_completed()
        me.meet()
        if me.rank == 1:
            dist.all_gather_into_tensor(got, me.values(count))
            work = dist.all_reduce(me.values(1), async_op=True)
        work.wait()
        expect(got, wanted)

    run(2, body, device)


@on_each_device
def test_a_finished_call_keeps_no_input(device):
    def body(me):
        me.join_group()
        got, mine = me.values(4), me.values(4)
        alive = weakref.ref(mine)
        work = dist.all_gather_into_tensor(got, mine, async_op=True)
        work.wait()
        del mine
        deadline = time.monotonic() + 10
        while alive() is not None:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    run(1, body, device)


@on_each_device
def test_a_futures_callback_may_wait_for_another_call(device):
    def body(me):
        me.join_group()

        def again(first):
            return dist.all_reduce(first.value()[0], async_op=True).get_future().wait()[0]

        time.sleep(0.2 if me.last else 0)
        future = dist.all_reduce(me.values(9), async_op=True).get_future().then(again)
        expect(future.wait(), me.everyones(9).sum(0) * 2)

    run(2, body, device)


def test_the_end_of_a_group_waits_for_a_callbacks_call():
    def body(me):
        me.join_group()
        group = dist.group.WORLD

        def again(first):
            group.allreduce(first.value()).wait()
            return first.value()[0]

        time.sleep(0.5 if me.last else 0)  # so that rank 0 is ending when its callback runs
        future = dist.all_reduce(me.values(9), async_op=True).get_future().then(again)
        if me.last:
            future.wait()
        dist.destroy_process_group()
        expect(future.wait(), me.everyones(9).sum(0) * 2)

    run(2, body, seconds=30)


@pytest.mark.parametrize("end", ["shutdown", "abort"])
def test_a_group_ends_however_far_its_threads_get_between_two_lines(end):
    def dawdle(frame, event, _):
        if frame.f_globals["__name__"].startswith("ringfence."):
            time.sleep(0.005)
            return dawdle
        return None

    def body(me):
        me.join_group()
        dist.all_reduce(got := me.values(9), async_op=True).wait()
        sys.settrace(dawdle)
        getattr(dist.group.WORLD, end)()
        sys.settrace(None)
        expect(got, me.values(9))

    run(1, body)


@needs_gpu
def test_calls_replay_from_a_graph():
    def body(me):
        me.join_group()
        dist.all_reduce(data := me.values(1000))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dist.all_reduce(data)
            dist.all_reduce(data, async_op=True).wait()
        for scale in (1, 2):
            data.copy_(me.values(1000) * scale)
            graph.replay()
            expect(data, me.everyones(1000).sum(0) * 2 * scale)

    run(2, body, "cuda")


def test_a_rank_that_is_done_may_leave_before_the_others():
    def body(me):
        me.join_group()
        dist.barrier()
        if me.rank == 0:
            return
        time.sleep(1)
        dist.send(me.values(3), 2) if me.rank == 1 else dist.recv(got := me.values(3), 1)
        if me.last:
            expect(got, me.values(3, 1))

    run(3, body)
