"""A small model, and the ways in which PyTorch spreads its training over ranks."""

import torch
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

STEPS = 6
WIDTH = 64
torch.optim.SGD(nn.Linear(1, 1).parameters()).zero_grad()  # imports much, which ranks then inherit


def blocks(count, device):
    torch.manual_seed(0)
    layers = (
        nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        for _ in range(count)
    )
    return nn.Sequential(*layers).to(device)


def batch(seed, device):
    inputs = torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(seed)).to(device)
    return inputs, inputs.sin() + 1


def steps(model, me, same_data=False):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.5)
    for step in range(STEPS):
        inputs, targets = batch(step if same_data else step * me.size + me.rank, me.device)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        yield loss.detach()


def shard_or_replicate(kind, me, bucket_mb=0.05):
    model = blocks(2, me.device)
    if kind == "ddp":
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=bucket_mb)
    mesh = init_device_mesh(me.device.type, (me.size,))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def split_tensors(me, mesh):
    model = blocks(2, me.device)
    for block in model:
        styles = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, mesh, styles)
    return model


def pipeline_steps(me):
    model = blocks(me.size, me.device)[me.rank]
    stage = pipelining.PipelineStage(model, me.rank, me.size, me.device)
    schedule = pipelining.Schedule1F1B(stage, 4, nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.5)
    for step in range(STEPS):
        inputs, targets = batch(step, me.device)
        optimizer.zero_grad()
        losses = []
        schedule.step(
            *[inputs] * (me.rank == 0), target=targets if me.last else None, losses=losses
        )
        optimizer.step()
        yield torch.stack(losses).mean().detach() if me.last else torch.zeros(())


def losses(kind, me, compiler=None):
    if kind == "pipeline":
        return torch.stack([*pipeline_steps(me)]).cpu()
    if kind == "tensor":
        model = split_tensors(me, init_device_mesh(me.device.type, (me.size,)))
    elif kind == "tensor and fsdp":
        mesh = init_device_mesh(me.device.type, (me.size // 2, 2), mesh_dim_names=("data", "model"))
        model = fully_shard(split_tensors(me, mesh["model"]), mesh=mesh["data"])
    else:
        model = shard_or_replicate(kind, me, 1 if compiler else 0.05)  # its least
    if compiler:
        model = torch.compile(model, backend=compiler)
    return torch.stack([*steps(model, me, same_data="tensor" in kind)]).cpu()
