"""Checks unmodified JAX on the drop-in. Start it with launch.py, and give it "{folder}"."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import jax
import numpy
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from meeting import RANK, RANKS, SKIP, share

AXIS = "ranks"


def free_address() -> bytes:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}".encode()


def run(body: Callable[..., jax.Array], *arguments: numpy.ndarray) -> numpy.ndarray:
    """Each rank takes its row of every argument, and gets its own result."""
    spec = PartitionSpec(AXIS)
    mesh = Mesh(numpy.array(jax.devices()), (AXIS,))
    sharding = NamedSharding(mesh, spec)
    arrays = [jax.make_array_from_callback(a.shape, sharding, a.__getitem__) for a in arguments]
    mapped = jax.shard_map(
        lambda *rows: body(*(row[0] for row in rows))[None],
        mesh=mesh,
        in_specs=spec,
        out_specs=spec,
        check_vma=False,
    )
    return numpy.asarray(jax.jit(mapped)(*arrays).addressable_data(0))[0]


def check_collectives() -> None:
    shift = [(rank, (rank + 1) % RANKS) for rank in range(RANKS)]
    for count in (3, 100_003):
        data = numpy.random.default_rng(count).integers(13, size=(RANKS, RANKS, count))
        data = data.astype(numpy.float32)
        for body, wanted in (
            (lambda x: lax.psum(x, AXIS), data.sum(0)),
            (lambda x: lax.pmax(x, AXIS), data.max(0)),
            (lambda x: lax.all_gather(x, AXIS), data),
            (lambda x: lax.psum_scatter(x, AXIS), data.sum(0)[RANK]),
            (lambda x: lax.all_to_all(x, AXIS, 0, 0), data[:, RANK]),
            (lambda x: lax.ppermute(x, AXIS, shift), data[RANK - 1]),
        ):
            numpy.testing.assert_array_equal(run(body, data), wanted)


def check_ragged_all_to_all() -> None:
    random = numpy.random.default_rng(1)
    sizes = random.integers(3, size=(RANKS, RANKS), dtype=numpy.int32) * 101  # by sender, receiver
    starts, places = ((sizes.cumsum(axis) - sizes).astype(numpy.int32) for axis in (1, 0))
    data = random.random((RANKS, 202 * RANKS, 33), numpy.float32)
    blank = numpy.full_like(data, -1)
    wanted = blank[RANK].copy()
    for sender in range(RANKS):
        start, place, size = (table[sender, RANK] for table in (starts, places, sizes))
        wanted[place : place + size] = data[sender, start : start + size]
    got = run(
        lambda *rows: lax.ragged_all_to_all(*rows, axis_name=AXIS),
        *(data, blank, starts, sizes, places, sizes.T),
    )
    numpy.testing.assert_array_equal(got, wanted)


def main() -> int:
    folder = Path(sys.argv[1])
    log = folder / f"log{RANK}"
    os.environ |= {
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_FILE": str(log),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the ranks share a GPU
    }
    address = share(folder / "address", free_address).decode()
    jax.distributed.initialize(address, RANKS, RANK, [0], coordinator_bind_address=address)
    if jax.default_backend() != "gpu":
        print("SKIP JAX sees no GPU")
        return SKIP
    for check in (check_collectives, check_ragged_all_to_all):
        check()
        if RANK == 0:
            print(f"PASS {check.__name__.removeprefix('check_')} in JAX {jax.__version__}")
    assert f"ringfence: rank {RANK} of {RANKS} on GPU" in log.read_text(), log.read_text()
    return 0


if __name__ == "__main__":
    sys.exit(main())
