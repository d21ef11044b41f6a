"""ringfence.Communicator, on the arrays of several libraries."""

import array
import contextlib
import gc
import os
import pickle
import signal
import threading
import time
import weakref

import numpy
import pytest
import torch
from ranks import expect, needs_gpu, on_each_device, run

import ringfence
from ringfence._handle import Config
from ringfence._meeting import through_store


def alone(**options):
    return ringfence.Communicator(ringfence.unique_id(), 0, 1, **options)


def as_library(library, tensor):
    """The same memory."""
    return tensor if library == "torch" else __import__(library).from_dlpack(tensor)


@pytest.mark.parametrize(
    ("library", "device"),
    [
        ("numpy", "cpu"),
        ("torch", "cpu"),
        pytest.param("torch", "cuda", marks=needs_gpu),
        pytest.param("cupy", "cuda", marks=needs_gpu),
    ],
)
def test_every_collective_gives_the_right_values(library, device):
    pytest.importorskip(library)

    def body(me):
        def call(method, *tensors, **options):
            arrays = [t if t is None else as_library(library, t) for t in tensors]
            method(*arrays, **options)
            return tensors[-1]

        def blank(count):
            return torch.full((count,), -1.0, device=me.device)

        with me.communicator() as comm:
            assert (comm.rank, comm.size, comm.gpu) == (me.rank, 3, me.device.index)
            for count in (0, 1, 70_001):
                parts, wholes = me.everyones(count), me.everyones(3 * count).view(3, 3, count)
                mine, whole = parts[me.rank], wholes[me.rank]
                expect(call(comm.all_reduce, mine.clone()), parts.sum(0))
                expect(call(comm.all_reduce, mine, blank(count), op="max"), parts.amax(0))
                expect(call(comm.reduce, mine.clone(), root=2), parts.sum(0) if me.last else mine)
                expect(call(comm.broadcast, mine.clone(), root=1), parts[1])
                expect(
                    call(comm.broadcast, mine if me.last else None, blank(count), root=2), parts[2]
                )
                expect(call(comm.all_gather, mine, blank(3 * count)), parts.flatten())
                expect(call(comm.reduce_scatter, whole, blank(count)), wholes.sum(0)[me.rank])
                expect(call(comm.all_to_all, whole, blank(3 * count)), wholes[:, me.rank].flatten())
                expect(call(comm.scatter, whole, blank(count), root=1), wholes[1, me.rank])
                gathered = call(comm.gather, mine, blank(3 * count) if me.last else None, root=2)
                if me.last:
                    expect(gathered, parts.flatten())
            # Rank r sends p elements to rank p.
            sent = me.values(3)
            got = call(
                comm.all_to_all,
                sent,
                blank(3 * me.rank),
                send_counts=[0, 1, 2],
                recv_counts=[me.rank] * 3,
            )
            expect(got, me.everyones(3)[:, me.rank // 2 : me.rank // 2 + me.rank].flatten())
            with comm.group():
                got = call(comm.recv, blank(2_000_003), peer=me.before)
                call(comm.send, me.values(2_000_003), peer=me.after)
            comm.barrier()
            expect(got, me.values(2_000_003, me.before))

    run(3, body, device)


def test_types_buffers_and_sub_communicators():
    def body(me):
        with me.communicator() as comm:
            for name in ("int8", "uint32", "int64", "float16", "float64", "complex64"):
                data = numpy.array([[1, 2, 3]], name) * (me.rank + 1)
                comm.all_reduce(data)
                assert data.tolist() == [[6, 12, 18]], name
            for dtype in (torch.bfloat16, torch.float8_e4m3fn):
                data = torch.ones(5).to(dtype)
                comm.all_reduce(data)
                assert data.tolist() == [3] * 5
            flags = numpy.array([True, me.last, False])
            either, both = flags.copy(), flags.copy()
            comm.all_reduce(either)
            comm.all_reduce(both, op="prod")
            assert either.view("u1").tolist() == [1, 1, 0] and both.tolist() == [True, False, False]

            shorts = array.array("h", [0] * 3)
            comm.all_gather(array.array("h", [-me.rank]), shorts)
            assert list(shorts) == [0, -1, -2]
            text = bytearray(3)
            comm.broadcast(b"abc", text, root=0)
            assert text == b"abc"

            child = comm.split(None if me.rank == 1 else 7, key=-me.rank)
            assert (child is None) == (me.rank == 1)
            if child:
                with child:
                    ranks = numpy.zeros(2, int)
                    child.all_gather(numpy.array([me.rank]), ranks)
                    assert ranks.tolist() == [2, 0]

    run(3, body)


@on_each_device
def test_jax_arrays_are_inputs_only(device):
    jax = pytest.importorskip("jax")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    def body(me):
        jax.config.update("jax_platforms", device)
        out = torch.zeros(100_000, device=me.device)
        with me.communicator() as comm:
            for step in range(5):
                comm.all_reduce(jax.numpy.full(100_000, step + me.rank, "float32"), out)
                expect(out, torch.full_like(out, 2 * step + 1))
            me.meet()
            with pytest.raises(ringfence.InvalidBufferError, match="array is read-only"):
                comm.all_reduce(jax.numpy.ones(3))

    run(2, body, device)


@needs_gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_call_is_ordered_on_the_librarys_current_stream(library):
    module = pytest.importorskip(library)

    def body(me):
        stream = torch.cuda.Stream()
        current = (
            torch.cuda.stream(stream)
            if library == "torch"
            else module.cuda.ExternalStream(stream.cuda_stream)
        )
        data = torch.zeros(1000, device=me.device)
        with me.communicator() as comm:
            with torch.cuda.stream(stream):
                data.fill_(0)  # loading a kernel would wait for the sleep
                torch.cuda._sleep(10**9)
                data.fill_(me.rank + 1)
            with current:
                comm.all_reduce(as_library(library, data))
                assert not stream.query()
                comm.synchronize()
            expect(data, torch.full_like(data, 3))

    run(2, body, "cuda")


def read_only():
    data = numpy.zeros(8, "f4")
    data.flags.writeable = False
    return data


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (numpy.zeros(100, "f4")[:7], "out has 7 elements, but needs 8: array has 4 for each of 2"),
        (numpy.zeros(9, "f4"), "out has 9 elements, but needs 8"),
        (numpy.zeros(16, "f4")[::2], "out isn't contiguous"),
        (numpy.zeros((2, 4), "f4", order="F"), "out isn't contiguous"),
        (torch.zeros(4, 2).T, "out isn't contiguous"),
        (read_only(), "out is read-only"),
        (bytes(32), "out is read-only"),
        (numpy.zeros(8, "i4"), "out is int32, but array is float32"),
        (numpy.zeros(8, ">f4"), "out is a ndarray that offers no elements of a known type"),
        ([0.0] * 8, "out is a list"),
        (None, "out is a NoneType"),
        (torch.zeros(8).to_sparse(), "out is torch.sparse_coo"),
        (torch.zeros(8, device="meta"), "out is on meta"),
        (torch.zeros(8, dtype=torch.complex64).conj(), "out is a lazy conjugate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_is_refused_by_name_on_every_rank(out, words):
    def body(me):
        kind = ringfence.InvalidBufferError if me.last else ringfence.RemoteError
        with me.communicator() as comm:
            with pytest.raises(kind, match=f"rank 1.*all_gather: {words}"):
                comm.all_gather(numpy.ones(4, "f4"), out if me.last else numpy.zeros(8, "f4"))
            if isinstance(out, numpy.ndarray):
                assert not out.any()
            me.meet()

    run(2, body)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda comm, a: comm.all_reduce(a, op="mean"), "op is 'mean'.*use sum, prod"),
        (lambda comm, a: comm.all_reduce(a.astype("i2")), "int16; it can only be moved"),
        (lambda comm, a: comm.broadcast(a, root=1), "root is 1, but the ranks are 0 to 0"),
        (lambda comm, a: comm.send(a, "0"), "peer is '0'"),
        (lambda comm, a: comm.all_to_all(a, +a, send_counts=[4]), "give both"),
        (lambda comm, a: comm.all_to_all(a, +a, send_counts=[-4], recv_counts=[4]), "from 0 up"),
        (lambda comm, a: comm.all_to_all(a, +a, send_counts=[4], recv_counts=[5]), "add up to 5"),
        (lambda comm, a: comm.all_reduce(a[:3], a[1:]), "overlap"),
        (lambda comm, a: comm.split(-2), "color is -2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(call, words):
    def body(me):
        with alone() as comm, pytest.raises(ValueError, match=words):
            call(comm, numpy.ones(4))

    run(1, body)


def test_bad_creation_and_use_after_close_are_named():
    def body(me):
        for options, words in [
            ({"device": "cuda"}, "device is 'cuda'; use cpu, gpu"),
            ({"timeuot": 1}, "an option is 'timeuot'"),
            ({"max_blocks": 65}, "65"),
        ]:
            with pytest.raises(ringfence.InvalidArgumentError, match=words):
                alone(**options)
        with pytest.raises(ringfence.InvalidArgumentError, match="128 bytes"):
            ringfence.Communicator(b"short", 0, 1)
        with pytest.raises(ringfence.InvalidArgumentError, match="RANK is ''"):
            ringfence.Communicator.from_torchrun()
        with pytest.raises(ringfence.TimedOutError, match="rank 1"):
            ringfence.Communicator(ringfence.unique_id(), 0, 2, timeout=0.3)
        with alone() as comm:
            data = numpy.ones(3)
            comm.all_reduce(data)
        comm.close()
        with pytest.raises(ringfence.InvalidHandleError, match="destroyed"):
            comm.all_reduce(data)

    run(1, body)


def test_a_lost_rank_is_named_and_the_rest_recover():
    def body(me):
        comm = me.communicator()
        me.meet()
        if me.rank == 1:
            me.die()
        data = numpy.ones(5)
        with pytest.raises(ringfence.RemoteError, match="rank 1 exited") as caught:
            comm.all_reduce(data)
        assert numpy.isnan(data).all()
        assert pickle.loads(pickle.dumps(caught.value)).lost_ranks == (1,)
        with comm, comm.recover() as rest:
            data[:] = 1
            rest.all_reduce(data)
            assert data.tolist() == [2] * 5

    run(3, body)


def test_ranks_that_disagree_get_both_calls():
    def body(me):
        with me.communicator() as comm:
            with pytest.raises(ringfence.MismatchError, match="(?s)(?=.*4 x int32).*4 x float32"):
                comm.all_reduce(numpy.ones(4, "i4" if me.last else "f4"))
            me.meet()

    run(2, body)


def test_a_group_that_is_left_by_an_exception_fails_the_peers():
    def body(me):
        with me.communicator() as comm:
            with (
                pytest.raises(KeyError if me.last else ringfence.RemoteError, match="missing"),
                comm.group(),
            ):
                comm.all_reduce(numpy.ones(4))
                if me.last:
                    raise KeyError("missing")
            me.meet()

    run(2, body)


@pytest.mark.parametrize("wait", ["call", "group", "creation", "recovery"])
def test_ctrl_c_ends_a_wait_during_which_other_threads_run(wait):
    def body(me):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        comm = me.communicator()
        if me.rank == 0:
            start = time.monotonic()
            # Without the GIL this thread could never send it.
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                if wait == "creation":
                    ringfence.Communicator(ringfence.unique_id(), 0, 2)
                if wait == "recovery":
                    comm.recover()
                with comm.group() if wait == "group" else contextlib.nullcontext():
                    comm.all_reduce(numpy.ones(4))
                    comm.all_reduce(numpy.ones(4))
            assert time.monotonic() - start < 20, "it was the timeout that ended the wait"
        me.meet()
        comm.abort()

    run(2, body)


def test_a_signal_handler_that_returns_lets_the_call_go_on():
    def body(me):
        def handle(*_):
            with pytest.raises(RuntimeError, match="signal handler"):
                comm.barrier()
            me.meet()

        data = numpy.ones(4)
        with me.communicator() as comm:
            if me.rank == 0:
                signal.signal(signal.SIGALRM, handle)
                signal.setitimer(signal.ITIMER_REAL, 0.3)
            else:
                me.meet()
            comm.all_reduce(data)
        assert data.tolist() == [2] * 4

    run(2, body)


def test_a_group_keeps_its_arrays_until_its_end_and_no_longer():
    def body(me):
        with alone() as comm:
            with comm.group():
                data = numpy.ones(4)
                alive = weakref.ref(data)
                comm.all_reduce(data)
                del data
                assert alive() is not None
            gc.collect()
            assert alive() is None

    run(1, body)


def test_the_wait_for_rank_0_in_a_store_ends_at_the_setting(monkeypatch):
    monkeypatch.setenv("RINGFENCE_TIMEOUT", "0.2")
    with pytest.raises(ringfence.TimedOutError, match="hadn't come after 0.2 s"):
        through_store(torch.distributed.HashStore(), "key", 1, 2, Config())
