"""What many CPU ranks on many nodes cost, with all of them on this machine, over loopback.

Each library named is run in turn, so that two builds can be compared.
"""

import argparse
import ctypes
import multiprocessing
import os
import resource
import sys
import time
from dataclasses import dataclass
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from pathlib import Path

RF_UINT8 = 1
MIB = 2**20
IDLE_SECONDS = 3


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_uint8 * 128),)


@dataclass(frozen=True)
class Costs:
    creation_seconds: float
    first_seconds: float
    grown_bytes: int
    total_bytes: int
    wakeups: float


@dataclass(frozen=True)
class Job:
    library: Path
    ranks: int
    part_bytes: int
    unique_id: "ctypes.Array[ctypes.c_char]"
    barrier: Barrier
    costs: "SimpleQueue[Costs]"


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def measure(job: Job, rank: int) -> Costs:
    library = ctypes.CDLL(str(job.library))
    library.rfGetLastError.restype = ctypes.c_char_p
    comm = ctypes.c_void_p()

    def check(result: int) -> None:
        if result != 0:
            sys.exit(library.rfGetLastError(comm).decode())

    def all_to_all(part_bytes: int) -> None:
        count = ctypes.c_size_t(part_bytes)
        check(library.rfAlltoAll(sent, received, count, RF_UINT8, comm, None))
        if any(received[peer * part_bytes] != bytes([peer % 251]) for peer in range(job.ranks)):
            sys.exit(f"rank {rank} received wrong data")

    sent = ctypes.create_string_buffer(job.ranks * job.part_bytes)
    received = ctypes.create_string_buffer(len(sent))
    for buffer in (sent, received):
        ctypes.memset(buffer, rank % 251, len(buffer))
    if rank == 0:
        check(library.rfGetUniqueId(job.unique_id))
    job.barrier.wait()
    unique_id = UniqueId.from_buffer_copy(job.unique_id)
    at_start, started = resident_bytes(), time.monotonic()
    check(library.rfCommInitRank(ctypes.byref(comm), job.ranks, unique_id, rank))
    job.barrier.wait()
    at_creation, created = resident_bytes(), time.monotonic()
    all_to_all(8)
    first_seconds = time.monotonic() - created
    for _ in range(4):  # enough to go round a queue of slots
        all_to_all(job.part_bytes)
    job.barrier.wait()
    at_end = resident_bytes()
    time.sleep(1)
    before = sleeps()
    time.sleep(IDLE_SECONDS)
    wakeups = (sleeps() - before - 1) / IDLE_SECONDS
    job.barrier.wait()
    check(library.rfCommDestroy(comm))
    return Costs(created - started, first_seconds, at_end - at_creation, at_end - at_start, wakeups)


def run_rank(job: Job, rank: int) -> None:
    try:
        job.costs.put(measure(job, rank))
    except BaseException:
        job.barrier.abort()
        raise


def run(library: Path, ranks: int, part_bytes: int) -> list[Costs]:
    context = multiprocessing.get_context("fork")
    unique_id = context.RawArray(ctypes.c_char, ctypes.sizeof(UniqueId))
    job = Job(library, ranks, part_bytes, unique_id, context.Barrier(ranks), context.SimpleQueue())
    processes = [context.Process(target=run_rank, args=(job, rank)) for rank in range(ranks)]
    for process in processes:
        process.start()
    costs = []
    while any(process.is_alive() for process in processes) or not job.costs.empty():
        if job.costs.empty():
            time.sleep(0.5)
        else:
            costs.append(job.costs.get())
        if any(process.exitcode for process in processes):
            job.barrier.abort()
    if len(costs) != ranks:
        sys.exit(f"{ranks - len(costs)} ranks failed")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path, help="paths of libringfence.so")
    parser.add_argument("--nodes", type=int, default=32)
    parser.add_argument("--ranks-per-node", type=int, default=8)
    parser.add_argument("--part-bytes", type=int, default=8, help="to each peer, after the first")
    given = parser.parse_args()
    ranks = given.nodes * given.ranks_per_node
    if given.nodes < 2 or not 1 <= given.ranks_per_node <= 64 or ranks > 1024:
        parser.error("give 2 nodes or more, of 1 to 64 ranks, and at most 1024 ranks in all")
    if not 8 <= given.part_bytes <= 64 * MIB:
        parser.error("--part-bytes must be from 8 to 64 MiB")
    os.environ |= {
        "RINGFENCE_BACKEND": "host",
        "RINGFENCE_NODE_SIZES": ",".join([str(given.ranks_per_node)] * given.nodes),
        "RINGFENCE_SOCKET_IFNAME": "=lo",
        "UCX_NET_DEVICES": "lo",
    }
    os.environ.setdefault("RINGFENCE_TIMEOUT", "200")
    print(f"{ranks} ranks on {given.nodes} nodes; each figure is the worst rank's")
    for library in given.libraries:
        costs = run(library.resolve(), ranks, given.part_bytes)
        per_peer = max(c.grown_bytes for c in costs) / (ranks - given.ranks_per_node)
        print(
            f"{library}: creation {max(c.creation_seconds for c in costs):.1f} s, "
            f"first all-to-all {max(c.first_seconds for c in costs):.1f} s, "
            f"{per_peer / MIB:.2f} MiB a remote peer, "
            f"{max(c.total_bytes for c in costs) / MIB:.0f} MiB in all, "
            f"{max(c.wakeups for c in costs):.0f} wake-ups a second",
            flush=True,
        )


if __name__ == "__main__":
    main()
