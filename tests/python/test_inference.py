"""The fused and the quantized all-reduce, and windows: on arrays, and as operators."""

import gc

import numpy
import pytest
import torch
from ranks import COMPILER, expect, on_each_device, run

import ringfence
from ringfence.torch import ops

compiled_or_not = pytest.mark.parametrize("compiles", [False, True])


def prepared(function, compiles):
    return torch.compile(function, backend=COMPILER, fullgraph=True) if compiles else function


@on_each_device
@compiled_or_not
def test_the_fused_norm_and_the_quantized_sum(device, compiles):
    def both(comm, rows, residual, weight):
        normed, added = ops.all_reduce_rms_norm(comm, rows, residual, weight, 0.5, 1.0)
        return normed, added, ops.all_reduce_quantized(comm, rows, 6, "avg")

    def body(me):
        parts = me.everyones(3 * 130).view(3, 3, 130)
        rows, residual, weight = parts[me.rank], parts[0] + 1, me.values(130, 2)
        with me.communicator() as comm:
            normed, added, mean = prepared(both, compiles)(comm, rows, residual, weight)
            expect(added, parts.sum(0) + residual)
            scale = (added.double().square().mean(1, keepdim=True) + 0.5).rsqrt()
            torch.testing.assert_close(normed, (added * scale * (1 + weight)).float())
            assert 0 < (mean - parts.mean(0)).abs().max() <= 1.02 * 12 / 31

            in_place = rows.clone()
            comm.all_reduce_quantized(in_place, bits=6, op="avg")
            expect(in_place, mean)
            in_place = rows.clone()
            comm.all_reduce_rms_norm(in_place, residual, weight, epsilon=0.5, bias=1)
            expect(in_place, normed)
            expect(residual, added)

    run(3, body, device)


@on_each_device
@compiled_or_not
def test_a_put_arrives_before_its_signal(device, compiles):
    def body(me):
        def pass_on(window, values):
            ops.put_signal(window, values, me.after, 8, 7)
            return ops.wait_signal(window, me.before, 4, 28, 1, 7)

        wanted = torch.full((7,), -1.0, device=me.device)
        wanted[1:6] = me.values(5, me.before)
        with me.communicator() as comm, ringfence.Window(comm, 36) as window:
            torch.from_dlpack(window.memory).view(torch.float32).fill_(-1)
            comm.barrier()
            expect(prepared(pass_on, compiles)(window, me.values(5)).view(torch.float32), wanted)
            comm.signal(me.before)
            comm.signal(me.before)
            comm.wait_signal(me.after, 2)
            comm.synchronize()

    run(3, body, device)


def test_a_windows_memory_lasts_as_long_as_an_array_of_it():
    def body(me):
        with me.communicator() as comm:
            memory = numpy.from_dlpack(ringfence.Window(comm, 1 << 20).memory)
            memory.fill(3)
        del comm
        gc.collect()
        assert memory.sum() == 3 << 20

    run(1, body)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda w, x: w.put_signal(x, 0, 4), "offset 4"),
        (lambda w, x: w.put_signal(x, 0, -1), "offset is -1"),
        (lambda w, x: ringfence.Window(w.comm, 0), "size is 0"),
        (lambda w, x: w.comm.all_reduce_rms_norm(x, x + 1, x[:4]), "aren't whole rows of 4"),
        (lambda w, x: w.comm.all_reduce_rms_norm(x, x[:3], x[:3]), "residual has 3 elements"),
        (lambda w, x: w.comm.all_reduce_quantized(x, bits=5), "bits is 5"),
        (lambda w, x: w.comm.all_reduce_quantized(x, bits=8, op="max"), "use sum or avg"),
        (lambda w, x: w.comm.all_reduce_quantized(x.cfloat(), bits=8), "array is complex64"),
    ],
)
def test_a_bad_call_ends_the_peers_wait_and_says_why(call, text):
    def body(me):
        window = ringfence.Window(me.communicator(), 24)
        memory = torch.from_dlpack(window.memory).zero_()
        me.meet()
        with pytest.raises(ringfence.Error, match=text):
            call(window, torch.ones(6)) if me.last else window.comm.wait_signal(1)
        assert not memory.any()

    run(2, body)
