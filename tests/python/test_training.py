"""Training on the backend gives the losses that it gives on Gloo, or on GPUs on NCCL."""

import os

import pytest
import torch
import torch.distributed as dist
import training
from ranks import COMPILER, GPUS, expect, on_each_device, run


@on_each_device
def test_a_compiled_function_may_make_calls_that_dynamo_cannot_trace(device):
    def body(me):
        me.join_group()

        @torch.compile(backend="eager")
        def step(data):
            data = data + 1
            dist.all_reduce(data, async_op=True).wait()
            dist.broadcast(data, 0)
            dist.barrier()
            return data * 2

        expect(step(me.values(9)), (me.everyones(9) + 1).sum(0) * 2)

    run(2, body, device)


@on_each_device
@pytest.mark.parametrize(
    ("kind", "ranks", "compiler"),
    [
        ("ddp", 3, None),
        ("fsdp", 3, None),
        ("tensor", 2, None),
        ("tensor and fsdp", 4, None),
        ("pipeline", 3, None),
        ("ddp", 2, COMPILER),
        ("tensor", 2, COMPILER),
    ],
)
def test_losses_are_the_reference_backends(device, kind, ranks, compiler):
    if device == "cuda" and ranks > GPUS and "NCCL_MULTI_RANK_GPU_ENABLE" not in os.environ:
        pytest.skip("needs a GPU for each rank, or an NCCL that lets ranks share one")

    def train(backend):
        def body(me):
            me.join_group(backend, seconds=120)
            return training.losses(kind, me, compiler)

        return torch.stack(run(ranks, body, device))

    ours, reference = train("ringfence"), train("gloo" if device == "cpu" else "nccl")
    assert ours[-1, -1] < 0.8 * ours[-1, 0], "the model doesn't learn"
    print(f"{kind}: the losses differ by at most {(ours - reference).abs().max():.1e}")
    torch.testing.assert_close(ours, reference, rtol=1e-5, atol=0)
