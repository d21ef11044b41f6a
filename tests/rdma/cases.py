"""What Ringfence must do over verbs: cases.py [CASE...], inside the guest that `run` boots."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from processes import Process, end_all, require

ADAPTERS = ("rxe0", "rxe1")
PORTS = [Path(f"/sys/class/infiniband/{adapter}/ports/1") for adapter in ADAPTERS]
# Soft-RoCE counts packets, not bytes. Acknowledgements are among them.
COUNTERS = [port / "hw_counters/sent_pkts" for port in PORTS]
PACKET_BYTES = 4096
SUM_BYTES = 3 << 19  # of each of multinode_rank's sums; it ends with three
# Most of the guest's time goes into making and checking elements, so larger jobs take fewer.
WIDE_ELEMENTS = "-d int64 --sizes 32,70008,1200008"
REMOTE_ERROR = 6
PROMPT_SECONDS = 10.0  # for an emulated machine; the timeout is 1800

CASES: dict[str, Callable[[], None]] = {}


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def packets() -> list[int]:
    return [int(counter.read_text()) for counter in COUNTERS]


def packets_since(before: Sequence[int]) -> list[int]:
    return [now - then for now, then in zip(packets(), before, strict=True)]


def require_carried(counts: Sequence[int], least: float, on: Sequence[str] = ADAPTERS) -> None:
    """Those adapters have sent `least` bytes in about equal shares, and the others nothing."""
    facts = f"for {least / PACKET_BYTES:.0f} packets of data, {ADAPTERS} sent {counts}"
    for adapter, count in zip(ADAPTERS, counts, strict=True):
        if adapter in on:
            # Of the data, not of the packets: small messages may all take one adapter.
            require(count * PACKET_BYTES >= 0.6 * least / len(on), adapter, "idles:", facts)
        else:
            require(count == 0, adapter, "must be silent:", facts)
    require(sum(counts) * PACKET_BYTES >= least, "too little went over verbs:", facts)


@contextmanager
def carrying(least: float, on: Sequence[str] = ADAPTERS) -> Iterator[None]:
    before = packets()
    yield
    require_carried(packets_since(before), least, on)


def launch(
    sizes: Sequence[int], *words: str, through: Sequence[str] = (), **settings: str
) -> list[Process]:
    """Starts multinode_rank on nodes of these sizes."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    command = [*through, "multinode_rank", str(folder / "id"), *words]
    settings |= {"WORLD_SIZE": str(sum(sizes)), "RINGFENCE_NODE_SIZES": ",".join(map(str, sizes))}
    return [Process(command, RANK=str(rank), **settings) for rank in range(sum(sizes))]


def require_right_sums(ranks: Sequence[Process], nodes: int = 2) -> None:
    for rank in ranks:
        rank.line(f"right {len(ranks)} ranks {nodes} nodes")
        rank.finish()


def sum_on(adapters: Sequence[str], mode: str = "warning", **settings: str) -> list[Process]:
    """Two ranks on two nodes end with right sums, which crossed on just these adapters."""
    with carrying(3 * 2 * SUM_BYTES if adapters else 0, adapters):
        ranks = launch([1, 1], mode, through=(), **settings)
        require_right_sums(ranks)
    return ranks


def sum_quietly_on(adapters: Sequence[str], **settings: str) -> None:
    for rank in sum_on(adapters, "warning", **settings):
        require(not rank.line("warning"), "there is a warning")
        require(not rank.err.read_text(), "something was printed unasked")


def bench(sizes: Sequence[int], flags: str, **settings: str) -> None:
    command = f"ringfence-bench {flags} --ranks {sum(sizes)} -r 1"
    command += " -n 1 -w 0 --repeats 1 --repeat-ms 0 --format json"
    before = packets()
    run = Process(command.split(), RINGFENCE_NODE_SIZES=",".join(map(str, sizes)), **settings)
    report = json.loads(run.finish(seconds=90))
    require(report["nodes"] == len(sizes), "it ran on", report["nodes"], "nodes")
    require(report["rows"] and not report["error"], "the report is incomplete")
    require(report["wrong"] == 0, report["wrong"], "wrong elements")
    # A timed and a checked call, in each of which at least one rank's part must leave its node.
    least = sum(2 * row["size"] / sum(sizes) for row in report["rows"])
    require_carried(packets_since(before), least)


def every_collective(sizes: Sequence[int], flags: str, **settings: str) -> None:
    with_algorithms = "all_reduce,broadcast,reduce,all_gather,reduce_scatter"
    bench(sizes, f"{with_algorithms} --algorithm ring,tree,direct {flags}", **settings)
    bench(sizes, f"alltoall,alltoallv,gather,scatter,sendrecv,barrier {flags}", **settings)


@case
def ucx_alone_reaches_one_adapter_from_the_other() -> None:
    """If this fails, the fault is the guest's or UCX's."""
    before = packets()
    server = Process(["ucx_perftest"], UCX_TLS="rc", UCX_NET_DEVICES="rxe0:1")
    while b":13337 " not in subprocess.check_output(["ss", "-ltn"]):
        require(server.process.poll() is None, "the server has ended")
    # Not ucp_put_bw: on Soft-RoCE its strong fence fails with UCX 1.16 and hangs with 1.22.
    client = f"ucx_perftest 127.0.0.1 -t tag_bw -s {1 << 20} -n 4 -w 0".split()
    Process(client, UCX_TLS="rc", UCX_NET_DEVICES="rxe1:1").finish()
    server.finish()
    sent = packets_since(before)[1]
    require(1 <= sent * PACKET_BYTES / (4 << 20) <= 1.5, "4 MiB took", sent, "packets")


@case
def collectives_on_even_nodes() -> None:
    every_collective([1, 1], "--sizes 8,70004,1200004")


@case
def collectives_on_uneven_nodes() -> None:
    every_collective([2, 1], WIDE_ELEMENTS)


@case
def zero_copy_collectives_on_even_nodes() -> None:
    every_collective([2, 2], f"{WIDE_ELEMENTS} -R 2")


@case
def zero_copy_collectives_on_uneven_nodes() -> None:
    every_collective([2, 1], f"{WIDE_ELEMENTS} -R 2")


@case
def collectives_with_flush_reads() -> None:
    every_collective([1, 1], "-d int64 --sizes 16,400008", RINGFENCE_KNOBS="flush_reads=1")


@case
def puts_and_experts_on_uneven_nodes() -> None:
    for flags in (
        "put --sizes 8,400004",
        "experts --hidden 1030 --tokens 24 --experts 7 --top-k 3",
    ):
        command = f"ringfence-bench {flags} --ranks 3 -n 1 -w 0 --repeats 1 --format json"
        before = packets()
        report = json.loads(Process(command.split(), RINGFENCE_NODE_SIZES="2,1").finish(seconds=90))
        require(sum(packets_since(before)) * PACKET_BYTES > 400_000, "too little went over verbs")
        require({row["wrong"] for row in report["rows"]} - {None} == {0}, "elements are wrong")


@case
def counters_agree_with_the_plan() -> None:
    ranks = launch([2, 1], "traffic", *map(str, COUNTERS))
    lines = [rank.finish() for rank in ranks][0].splitlines()
    require(len(lines) == 15, "calls are missing")
    for line in lines:
        _, collective, algorithm, *words = line.split()
        command = f"ringfence plan --collective {collective} --algorithm {algorithm} --size 6M"
        plan = json.loads(
            subprocess.check_output(f"{command} --root 1 --node-sizes 2,1 --json".split())
        )
        planned = sum(node["sent_bytes"] for node in plan["nodes"])
        counts = [int(word) for word in words]
        require_carried(counts, planned)
        # Signals, credits and acknowledgements each take a packet too.
        ratio = sum(counts) * PACKET_BYTES / planned
        require(ratio <= 1.5, f"{collective} by {algorithm} sent {ratio:.2f} times the plan")


@case
def a_send_buffer_may_be_read_only() -> None:
    sum_on(ADAPTERS, "read_only")


@case
def nccl_ib_hca_picks_the_adapter() -> None:
    sum_quietly_on(["rxe1"], NCCL_IB_HCA="=rxe1")


@case
def nccl_ib_disable_gives_tcp_without_a_warning() -> None:
    sum_quietly_on([], NCCL_IB_DISABLE="1")


@case
def a_gid_index_and_a_traffic_class_may_be_named() -> None:
    sum_quietly_on(ADAPTERS, NCCL_IB_GID_INDEX="1", NCCL_IB_TC="106")


@case
def the_socket_interface_does_not_filter_adapters() -> None:
    sum_quietly_on(ADAPTERS, RINGFENCE_SOCKET_IFNAME="=lo")


@case
def tcp_beside_an_active_port_is_a_warning() -> None:
    for rank in sum_on([], UCX_TLS="tcp"):
        warning = rank.line("warning")
        require("TCP" in warning and "rxe0:1" in warning, f"the warning is '{warning}'")


@case
def the_log_names_the_port() -> None:
    for rank in sum_on(ADAPTERS, RINGFENCE_LOG="info"):
        ours = [line for line in rank.err.read_text().splitlines() if "UCX:" not in line]
        require(any("rxe0:1" in line for line in ours), "the log doesn't name rxe0:1")


@case
def doctor_names_both_ports() -> None:
    report = Process(["ringfence", "doctor"]).finish()
    ports = ",".join(f"{adapter}:1" for adapter in ADAPTERS)
    require(f"by RDMA on {ports}" in report, "a port isn't named")


def in_mid_traffic(sizes: Sequence[int], *victims: int) -> list[Process]:
    with carrying(SUM_BYTES):
        ranks = launch(sizes, "survive", *map(str, victims))
        for rank in ranks:
            rank.line("running")
    return ranks


def prompt_lines(ranks: Sequence[Process], start: str) -> list[str]:
    deadline = time.monotonic() + PROMPT_SECONDS
    return [rank.line(start, max(deadline - time.monotonic(), 0)) for rank in ranks]


@case
def survivors_of_a_killed_rank_shrink() -> None:
    *survivors, victim = in_mid_traffic([1, 1, 1], 2)
    victim.process.kill()
    for message in prompt_lines(survivors, f"failed {REMOTE_ERROR} "):
        require(re.search(r"ranks? 2\b", message) is not None, "the victim isn't named")
    require_right_sums(survivors)
    require(all(rank.line("lost") == "2" for rank in survivors), "the lost ranks are wrong")


@case
def a_low_memlock_limit_fails_creation_at_once() -> None:
    # It may still read the build, wherever that lies.
    user = "prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups"
    user += " --inh-caps +dac_read_search --ambient-caps +dac_read_search"
    ranks = launch([2, 1], "survive", through=user.split())
    for rank, message in zip(ranks, prompt_lines(ranks, ""), strict=True):
        require(message.startswith("error") and "ulimit -l" in message, f"a rank says '{message}'")
        rank.finish(status=1)


@case
def a_process_may_fork_during_traffic() -> None:
    sum_on(ADAPTERS, "fork")


@case
def a_port_that_goes_down_fails_every_rank_at_once() -> None:
    ranks = in_mid_traffic([2, 1], 0, 1, 2)
    subprocess.run(["ip", "link", "set", "eth1", "down"], check=True)
    try:
        for message in prompt_lines(ranks, "failed"):
            require("rxe1:1" in message and "down" in message, f"a rank says '{message}'")
        for rank in ranks:
            rank.finish()
    finally:
        subprocess.run(["ip", "link", "set", "eth1", "up"], check=True)
        time.sleep(1.5)  # the kernel passes on a change of carrier once a second


def passes(name: str) -> bool:
    start = time.monotonic()
    failure = ""
    try:
        CASES[name]()
    except (AssertionError, OSError, ValueError, subprocess.SubprocessError) as error:
        failure = f": {error}"
    result = "FAILED" if failure else "passed"
    print(f"{result} {time.monotonic() - start:5.1f} s {name}{failure}")
    end_all(show_output=bool(failure))
    return not failure


def main(names: Sequence[str]) -> int:
    if unknown := [name for name in names if name not in CASES]:
        print(f"there is no case {unknown[0]}; choose from:", *CASES, sep="\n  ")
        return 2
    if not all(port.exists() for port in PORTS):
        print("skipped: needs the guest that tests/rdma/run boots")
        return 77
    results = [passes(name) for name in names or CASES]
    print(f"RDMA cases: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
