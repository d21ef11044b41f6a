"""Mistakes, lost ranks and recovery on the backend "ringfence"."""

import datetime
import os
import signal
import threading
import time

import pytest
import torch
import torch.distributed as dist
from ranks import allow_deaths, expect, on_each_device, run

import ringfence

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def warm_up(me, **options):
    me.join_group(**options)
    dist.all_reduce(data := me.values(9))
    expect(data, me.everyones(9).sum(0))
    me.meet()


@on_each_device
@pytest.mark.parametrize("first_call", [False, True])
def test_an_output_that_is_one_short_inside_a_block_is_refused_on_every_rank(device, first_call):
    def body(me):
        me.join_group() if first_call else warm_up(me)
        block = torch.zeros(4096, device=me.device)
        kind = ringfence.InvalidBufferError if me.last else ringfence.RemoteError
        with pytest.raises(kind, match="rank 2.*the output has 2999 elements, but needs 3000"):
            dist.all_gather_into_tensor(block[: 3000 - me.last], me.values(1000) + 1)
            block.cpu()  # on a GPU, this is the first that a peer can know
            pytest.fail("the result passed for a good one")
        assert not block[0 if me.last else 3000 :].any()
        with pytest.raises(ringfence.Error, match="2999"):
            dist.all_reduce(me.values(1))
        me.meet()

    run(3, body, device)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: dist.all_reduce(t[::2]), "the tensor isn't contiguous"),
        (lambda t: dist.isend(t.view(2, 4).T, 0), "the tensor isn't contiguous"),
        (lambda t: dist.all_reduce(t.to_sparse()), "pass a dense tensor"),
        (lambda t: dist.all_reduce(t.int(), dist.ReduceOp.BXOR), "BXOR isn't offered"),
        (lambda t: dist.all_gather([t, t], t), "2 outputs for 1 ranks"),
        (lambda t: dist.all_gather([t[:7].clone()], t), "output 0 has 7 elements"),
        (lambda t: dist.all_gather_coalesced([[+t, +t]], [t]), "list 0 has 2 outputs, for 1"),
        (lambda t: dist.gather(t, [t[:7].clone()]), r"outputs have \[7\] elements"),
        (lambda t: dist.reduce_scatter_tensor(t.double(), t), "input is float32, but the output"),
        (lambda t: dist.all_to_all_single(+t, t, [9], [8]), "add up to 9"),
        (lambda t: dist.recv(t), "name the rank that sends"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_named(call, words):
    def body(me):
        me.join_group()
        with pytest.raises(ringfence.Error, match=words):
            call(me.values(8))

    run(1, body)


def test_a_receive_doesnt_take_a_send_with_another_tag():
    def body(me):
        me.join_group()
        if me.last:
            with pytest.raises(ringfence.MismatchError, match="tag 2 met a send with tag 1"):
                dist.recv(me.values(3), 0, tag=2)
        else:
            with pytest.raises(ringfence.Error, match="tag 2"):
                dist.send(me.values(3), 1, tag=1)
                dist.barrier()
        me.meet()

    run(2, body)


@on_each_device
@pytest.mark.parametrize("how", ["wait", "future", "next call", "destroy"])
def test_a_mismatch_is_raised_and_leaves_nan(device, how):
    def body(me):
        warm_up(me)
        data = me.values(1024 - me.rank)
        with pytest.raises(RuntimeError, match="(?s)(?=.*1023 x float32).*1024 x float32"):
            work = dist.all_reduce(data, async_op=True)
            time.sleep(0.3)
            if how == "wait":
                work.wait()
            if how == "future":
                work.get_future().wait()[0].cpu()
            if how == "next call":
                dist.all_reduce(me.values(1))
            if how == "destroy":
                dist.destroy_process_group()
            pytest.fail("nothing was raised")
        if device == "cuda":
            torch.cuda.synchronize()
        assert data.isnan().all()
        me.meet()

    run(2, body, device)


@on_each_device
@pytest.mark.parametrize("limit", ["the group's", "the wait's"])
def test_a_timeout_ends_a_call_that_a_peer_never_makes(device, limit):
    def body(me):
        warm_up(me)
        seconds = datetime.timedelta(seconds=2)
        group = dist.new_group(timeout=seconds if limit == "the group's" else None)
        dist.all_reduce(me.values(1), group=group)
        if me.rank == 0:
            with pytest.raises(ringfence.TimedOutError):
                work = dist.all_reduce(data := me.values(9), group=group, async_op=True)
                work.wait(seconds if limit == "the wait's" else 10 * seconds)
        me.meet()
        dist.distributed_c10d._abort_process_group(group)
        dist.all_reduce(data := me.values(9))
        expect(data, me.everyones(9).sum(0))

    run(2, body, device)


@pytest.mark.parametrize("wait", ["call", "work", "receive"])
def test_ctrl_c_ends_a_wait(wait):
    def body(me):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        warm_up(me)
        if me.rank == 0:
            start = time.monotonic()
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                if wait == "receive":
                    dist.recv(me.values(9), 1)
                dist.all_reduce(me.values(9), async_op=wait == "work").wait()
            dist.destroy_process_group()
            assert time.monotonic() - start < 20, "it was the timeout that ended the wait"
        me.meet()

    run(2, body)


@on_each_device
def test_abort_from_another_thread_ends_a_wait(device):
    def body(me):
        warm_up(me)
        if me.rank == 0:
            aborter = threading.Timer(0.2, dist.group.WORLD.abort)
            aborter.start()
            with pytest.raises(ringfence.Error, match="aborted|destroyed"):
                dist.all_reduce(me.values(9), async_op=True).wait(datetime.timedelta(seconds=20))
            aborter.join()
        me.meet()
        dist.distributed_c10d._abort_process_group()

    run(2, body, device)


def test_an_error_between_two_ranks_says_which_they_are():
    def body(me):
        me.join_group()
        if me.rank == 0:
            dist.isend(me.values(4), 2)
        if me.rank == 2:
            with pytest.raises(ringfence.MismatchError, match="between ranks 0 and 2"):
                dist.recv(me.values(3), 0)
        me.meet()
        dist.distributed_c10d._abort_process_group()

    run(3, body)


def test_a_receive_that_has_no_send_doesnt_hold_up_the_end():
    def body(me):
        warm_up(me)
        start = time.monotonic()
        dist.irecv(me.values(9), me.before)
        dist.destroy_process_group()
        assert time.monotonic() - start < 20

    run(2, body)


@on_each_device
def test_the_survivors_of_a_lost_rank_shrink_and_go_on(device):
    allow_deaths(device)

    def body(me):
        warm_up(me)
        if me.rank == 1:
            me.die()
        time.sleep(1.5 if me.last else 0)  # the other survivor is then shrinking already
        with pytest.raises(ringfence.RemoteError, match="rank 1 exited") as caught:
            dist.all_reduce(data := me.values(9))
            data.cpu()
        assert caught.value.lost_ranks == (1,)
        dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        assert (dist.get_rank(), dist.get_world_size()) == (me.rank // 2, 2)
        dist.all_reduce(data := me.values(9))
        expect(data, me.everyones(9)[::2].sum(0))

    run(3, body, device)


@on_each_device
@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_no_step_that_a_lost_rank_spoiled_is_saved(device, kind):
    from training import shard_or_replicate, steps

    allow_deaths(device)

    def train(me, dies_at):
        me.join_group()
        model, saved = shard_or_replicate(kind, me), []
        try:
            for step, _ in enumerate(steps(model, me)):
                if me.last and step == dies_at:
                    me.die()
                weights = [getattr(p, "full_tensor", p.detach)() for p in model.parameters()]
                saved.append(torch.cat([w.detach().flatten() for w in weights]).cpu())
        except RuntimeError as error:
            assert "rank 1 exited" in str(error)
        return torch.stack(saved)

    healthy = run(2, lambda me: train(me, None), device)[0]
    saved = run(2, lambda me: train(me, 3), device)[0]
    assert len(saved) < len(healthy)
    expect(saved, healthy[: len(saved)])
