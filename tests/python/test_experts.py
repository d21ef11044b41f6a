"""Dispatch and combine: on arrays, as operators, and in the example's layer."""

import os
import runpy
from pathlib import Path

import pytest
import torch
from ranks import COMPILER, expect, needs_gpu, on_each_device, run

import ringfence
from ringfence.torch import ops

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples/expert_layer.py"))
CONFIG = ringfence.ExpertsConfig(experts=4, top_k=2, hidden=130, max_tokens=5)


def batch(rank):
    """Rank 1 has no token. The second tensor is the gradient of the output."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randn(2, (48, 0, 17, 5)[rank], 64, generator=generator).unbind()


def in_one_process():
    """Every expert takes every token, in float64, and the router's choice masks the results."""
    router = EXAMPLE["make_router"]().double()
    experts = [EXAMPLE["make_expert"](number).double() for number in range(8)]
    tokens, gradients = (
        torch.cat(part).double() for part in zip(*map(batch, range(4)), strict=True)
    )
    tokens.requires_grad_()
    weights = router(tokens).softmax(-1)
    weights = weights * (weights >= weights.topk(2).values[:, 1:])
    out = sum(weights[:, [number]] * expert(tokens) for number, expert in enumerate(experts))
    out.backward(gradients)
    of_experts = [parameter.grad for expert in experts for parameter in expert.parameters()]
    return out.detach(), tokens.grad, router.weight.grad, of_experts


@on_each_device
@pytest.mark.parametrize("nodes", ["4", "3,1"])
def test_the_examples_outputs_and_gradients_match_one_process(device, nodes):
    def body(me):
        os.environ["RINGFENCE_NODE_SIZES"] = nodes
        with me.communicator() as comm, ringfence.Experts(comm, EXAMPLE["CONFIG"]) as exchange:
            layer = EXAMPLE["ExpertLayer"](exchange).to(me.device)
            tokens, gradient = (part.to(me.device) for part in batch(me.rank))
            out = layer(tokens.requires_grad_())
            out.backward(gradient)
            of_experts = [parameter.grad.cpu() for parameter in layer.experts.parameters()]
            return out.detach().cpu(), tokens.grad.cpu(), layer.router.weight.grad.cpu(), of_experts

    outs, of_tokens, of_routers, of_experts = zip(*run(4, body, device), strict=True)
    got = torch.cat(outs), torch.cat(of_tokens), sum(of_routers), *sum(of_experts, [])
    # Not in this process, which could then fork no rank that uses autograd.
    *wanted, wanted_of_experts = run(1, lambda _: in_one_process())[0]
    for ours, theirs in zip(got, (*wanted, *wanted_of_experts), strict=True):
        # A few roundings to bfloat16, of 2^-9 each.
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=theirs.abs().max() / 100)


def routing(me, turn=0, rank=None):
    """Rank r has 3 + 2r tokens. Each picks two experts, except that one pick is left out."""
    rank = me.rank if rank is None else rank
    count = 3 + 2 * rank
    indices = (torch.arange(count)[:, None] * (turn + 1) + torch.tensor([0, 1 + rank])) % 4
    indices[turn, 1] = -1
    return me.values(count * 130, rank, torch.bfloat16).view(count, 130), indices.to(me.device)


def rows_for(me, turn=0):
    sent = [routing(me, turn, rank) for rank in range(me.size)]
    mine = (2 * me.rank, 2 * me.rank + 1)
    return [torch.cat([tokens[(picks == e).any(1)] for tokens, picks in sent]) for e in mine]


def round_trip(exchange, tokens, indices, weights):
    arrived = ops.dispatch(exchange, tokens, indices)
    return ops.combine(exchange, arrived, arrived.rows * 2, weights)


def after_round_trip(tokens, indices, weights):
    return 2 * tokens * (weights * (indices >= 0)).sum(1, keepdim=True)


@on_each_device
def test_halves_group_rows_by_expert_and_bring_them_back(device):
    def body(me):
        with me.communicator() as comm, ringfence.Experts(comm, CONFIG) as exchange:
            info = CONFIG.info(comm)
            assert (info, info.first_expert, info.max_rows) == (exchange.info, 2 * me.rank, 20)
            tokens, indices = routing(me)
            rows, out = tokens.new_zeros(20, 130), torch.empty_like(tokens)
            counts = tokens.new_empty(2, dtype=torch.int32)
            handle = tokens.new_empty(info.handle_bytes, dtype=torch.uint8)
            for half in ("send", "recv"):
                exchange.dispatch(tokens, indices.int(), rows, counts, handle, half=half)
            assert counts.tolist() == [len(group) for group in rows_for(me)]
            expect(rows[: counts.sum()], torch.cat(rows_for(me)))
            for half in ("send", "recv"):
                exchange.combine(rows, handle, out, half=half)
            expect(out, tokens * (indices >= 0).sum(1, keepdim=True))

            scales = tokens[:, :2].float()
            arrived = ops.dispatch(exchange, tokens.to(torch.float8_e4m3fn), indices, scales)
            expect(arrived.rows[: counts.sum()].float(), torch.cat(rows_for(me)))
            expect(arrived.scales[: counts.sum()], torch.cat(rows_for(me))[:, :2])

    run(2, body, device)


@on_each_device
def test_compiled_operators_have_the_same_gradients(device):
    def body(me):
        with me.communicator() as comm, ringfence.Experts(comm, CONFIG) as exchange:
            tokens, indices = routing(me)
            inputs = tokens.requires_grad_(), (indices / 2).requires_grad_()
            compiled = torch.compile(round_trip, backend=COMPILER, fullgraph=True)
            got = compiled(exchange, tokens, indices, inputs[1])
            wanted = after_round_trip(tokens.float(), indices, inputs[1])
            expect(got, wanted)
            gradients = (torch.autograd.grad(out.sum(), inputs) for out in (got, wanted))
            for ours, theirs in zip(*gradients, strict=True):
                expect(ours, theirs)

    run(2, body, device)


@needs_gpu
def test_a_graph_replays_with_new_routing():
    def body(me):
        with me.communicator() as comm, ringfence.Experts(comm, CONFIG) as exchange:
            tokens, indices = routing(me)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                out = round_trip(exchange, tokens, indices, indices / 2)
            for turn in range(3):
                indices.copy_(routing(me, turn)[1])
                graph.replay()
                expect(out, after_round_trip(tokens, indices, indices / 2))

    run(2, body, "cuda")


@pytest.mark.parametrize(
    ("name", "spoil", "text"),
    [
        ("tokens", lambda t: t.flatten()[1:], "aren't whole rows of 130"),
        ("indices", lambda t: t[1:], "indices has 8 elements, but needs 10"),
        ("indices", lambda t: t.where(t != 3, 4), "token 1"),
        ("out", lambda t: t.half(), "out is float16; use bfloat16"),
        ("counts", lambda t: t.long(), "counts is int64; use int32"),
        ("handle", lambda t: t[8:], "handle has"),
        ("half", lambda _: "all", "half is 'all'; use send, recv, both"),
    ],
)
def test_a_bad_dispatch_fails_every_rank_and_says_why(name, spoil, text):
    def body(me):
        comm = me.communicator()
        exchange = ringfence.Experts(comm, CONFIG)
        given = dict(zip(("tokens", "indices"), routing(me), strict=True), half="both")
        given["out"] = torch.empty(20, 130, dtype=torch.bfloat16)
        given["counts"] = torch.empty(2, dtype=torch.int32)
        given["handle"] = torch.empty(exchange.info.handle_bytes, dtype=torch.uint8)
        me.meet()
        if me.last:
            given[name] = spoil(given[name])
        with pytest.raises(ringfence.Error, match=f"rank 1.*{text}"):
            exchange.dispatch(**given)

    run(2, body)
