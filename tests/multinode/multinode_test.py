"""Jobs across network namespaces: multinode_test.py BIN_FOLDER CASE."""

import json
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from cluster import Cluster, ip, isolate, skip

PROGRAMS = Path(sys.argv[1]).resolve()
PATIENCE = 90
REMOTE_ERROR = 6

# Connects to each address:port, once to send junk and once to say nothing, and stays.
STRANGER = """
import socket, sys
held = []
for target in sys.argv[1:]:
    host, port = target.rsplit(":", 1)
    for words in (b"GET / HTTP/1.1\\r\\n" * 50, b""):
        held.append(socket.create_connection((host, int(port))))
        held[-1].sendall(words)
print("connected", flush=True)
sys.stdin.read()
"""


def require(condition: bool, *facts: object) -> None:
    if not condition:
        raise AssertionError(" ".join(map(str, facts)))


def program(name: str) -> str:
    if not (PROGRAMS / name).exists():
        skip(f"needs {name}")
    return str(PROGRAMS / name)


class Process:
    def __init__(self, cluster: Cluster, node: int, command: Sequence[str], **more: str) -> None:
        self.process = subprocess.Popen(
            cluster.on(node, command),
            env=cluster.environment | more,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout or []:
            self.lines.put(line.strip())
        self.lines.put("(the end)")

    def expect(self, start: str) -> str:
        """The rest of the next line, which must start so: the library prints nothing unasked."""
        line = self.lines.get(timeout=PATIENCE)
        require(line.startswith(start), f"expected '{start}', got '{line}'")
        return line.removeprefix(start).strip()

    def finish(self) -> None:
        self.expect("(the end)")
        require(self.process.wait(PATIENCE) == 0, "exit status", self.process.returncode)


def start_rank(cluster: Cluster, nodes: Sequence[int], rank: int, *words: str) -> Process:
    command = [program("multinode_rank"), str(cluster.folder / "id"), *words]
    return Process(cluster, nodes[rank], command, RANK=str(rank), WORLD_SIZE=str(len(nodes)))


def launch(cluster: Cluster, nodes: Sequence[int], *words: str) -> list[Process]:
    """Starts rank i on nodes[i]."""
    return [start_rank(cluster, nodes, rank, *words) for rank in range(len(nodes))]


def expect_right_sums(ranks: Sequence[Process], nodes: int) -> None:
    for rank in ranks:
        rank.expect(f"right {len(ranks)} ranks {nodes} nodes")
        rank.finish()


def every_collective(sizes: Sequence[int], launch_flags: str, bench_flags: str) -> None:
    cluster = Cluster(len(sizes)).plug_in()
    command = [*cluster.mpirun(sizes), *launch_flags.split(), program("ringfence-bench"), "all"]
    command += ["--algorithm", "ring,tree,direct", "-r", "1", *bench_flags.split()]
    command += ["-n", "1", "--repeats", "1", "--format", "json"]
    output = subprocess.check_output(command, env=cluster.environment, timeout=PATIENCE * 2)
    report = json.loads(output)
    require(report["nodes"] == len(sizes) and report["ranks"] == sum(sizes), report)
    require(report["wrong"] == 0 and not report["error"], report)
    cases = {(row["collective"], row["asked_algorithm"]) for row in report["rows"]}
    require(len({collective for collective, _ in cases}) == 11, cases)
    for collective in ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter"):
        require(all((collective, name) in cases for name in ("ring", "tree", "direct")), cases)


def mpirun_on_two_nodes() -> None:
    # Small slots, each sent in several parts, so that short messages fill the pipeline.
    knobs = "-x RINGFENCE_KNOBS=slot_bytes=16384,part=6144"
    every_collective([3, 1], knobs, "--sizes 100,300004 -d bfloat16 --place in,out")


def ringfence_run_reaches_other_nodes_through_mpirun() -> None:
    cluster = Cluster(2).plug_in()
    command = [program("ringfence"), "run", *cluster.mpirun([1, 1])]
    show = ["sh", "-c", "echo $OWN $LD_PRELOAD $PYTHONPATH"]
    for flags, more in [(["-x", "OWN=1"], {}), ([], {"OMPI_MCA_mca_base_env_list": "OWN=1"})]:
        output = subprocess.check_output(
            [*command, *flags, *show], env=cluster.environment | more, text=True, timeout=PATIENCE
        )
        lines = re.findall(r"^1 /.*/compat/lib[nr]ccl.* /.*/compat/python", output, re.MULTILINE)
        require(len(lines) == 2, output)


def mpirun_on_three_nodes_with_ranks_dealt_in_turn() -> None:
    every_collective([2, 1, 2], "--map-by node", "--sizes 100,1200004")


def interface_counters_agree_with_the_plan() -> None:
    cluster = Cluster(3).plug_in()
    counters = [f"/sys/class/net/eth0/statistics/{way}_bytes" for way in ("tx", "rx")]
    ranks = launch(cluster, [0, 0, 0, 1, 2, 2], "traffic", *counters)
    for _ in range(15):
        lines = [rank.expect("counted").split() for rank in ranks]
        collective, algorithm = lines[0][:2]
        command = [program("ringfence"), "plan", "--collective", collective, "--size", "6M"]
        command += ["--algorithm", algorithm, "--root", "1", "--node-sizes", "3,1,2", "--json"]
        plan = json.loads(subprocess.check_output(command, env=cluster.environment))
        for node, first_rank in zip(plan["nodes"], (0, 3, 4), strict=True):
            planned = [node["sent_bytes"], node["received_bytes"]]
            counted = [int(word) for word in lines[first_rank][2:]]
            print(collective, algorithm, "planned", planned, "counted", counted)
            # Headers, acknowledgements and the odd retransmission come on top.
            room = 0.05 * max(planned)
            pairs = zip(planned, counted, strict=True)
            require(all(p <= c <= p + room for p, c in pairs), "the counters disagree")
    for rank in ranks:
        rank.finish()


def lose_a_node(cut: bool) -> None:
    cluster = Cluster(3).plug_in()
    if cut:
        cluster.environment["RINGFENCE_TIMEOUT"] = "8"  # a silent host is lost after half of it
    nodes = [0, 0, 1, 1, 2]
    victims = {2, 3}
    ranks = launch(cluster, nodes, "survive", *map(str, victims))
    for rank in ranks:
        rank.expect("running")
    start = time.monotonic()
    if cut:
        cluster.cut(1)
    else:
        for victim in victims:
            ranks[victim].process.kill()
    survivors = [rank for i, rank in enumerate(ranks) if i not in victims]
    for rank in survivors:
        message = rank.expect(f"failed {REMOTE_ERROR}")
        print(f"after {time.monotonic() - start:.2f} s: {message}")
        require(re.search(r"ranks? [23]\b", message) is not None, "no victim is named")
        require(("unreachable" if cut else "killed") in message, "the cause is missing")
        lost = {int(word) for word in rank.expect("lost").split()}
        require(bool(lost) and lost <= victims, "lost ranks:", lost)
    expect_right_sums(survivors, 2)
    for victim in victims if cut else ():
        ranks[victim].expect(f"failed {REMOTE_ERROR}")
        ranks[victim].expect("lost")
        ranks[victim].finish()


def survivors_of_a_killed_node_shrink() -> None:
    lose_a_node(cut=False)


def survivors_of_a_cut_link_shrink() -> None:
    lose_a_node(cut=True)


def useless_interfaces_are_passed_over() -> None:
    cluster = Cluster(2)
    for node, name in enumerate(cluster.names):
        # A bridge with the same address everywhere, an interface that is down, and one that
        # swallows every packet, all ahead of the good one.
        for decoy, address in (
            ("docker0", "172.17.0.1/16"),
            ("down0", f"10.78.0.{node + 1}/24"),
            ("dead0", f"10.79.0.{node + 1}/24"),
        ):
            ip(f"link add {decoy}-{node} up type veth peer name {decoy} netns {name}")
            cluster.ip(node, f"address add {address} dev {decoy}")
        cluster.ip(node, "link set docker0 up")
        cluster.ip(node, "link set dead0 up")
        cluster.ip(node, f"neighbour add 10.79.0.{2 - node} lladdr 02:00:00:00:00:01 dev dead0")
    # Shorter than a dead address is waited for, so trying one after the other would fail.
    cluster.environment["RINGFENCE_TIMEOUT"] = "20"
    expect_right_sums(launch(cluster.plug_in(), [0, 1, 1], "sum"), 2)


def add_dead_interfaces(cluster: Cluster, count: int) -> None:
    """Each is up, and swallows every packet to the other of two nodes."""
    for node, name in enumerate(cluster.names):
        commands = "".join(
            f"link add dead{i} up type veth peer name end{i}\n"
            f"link set end{i} up\n"
            f"address add 10.80.{i}.{node + 1}/24 dev dead{i}\n"
            f"neighbour add 10.80.{i}.{2 - node} lladdr 02:00:00:00:00:01 dev dead{i}\n"
            for i in range(count)
        )
        subprocess.run(["ip", "-n", name, "-batch", "-"], input=commands, text=True, check=True)


def the_good_interface_may_be_the_last_of_many() -> None:
    cluster = Cluster(2)
    add_dead_interfaces(cluster, 30)  # more than an id has room for
    cluster.environment["RINGFENCE_TIMEOUT"] = "20"
    expect_right_sums(launch(cluster.plug_in(), [0, 1], "sum"), 2)


def require_words(message: str, *facts: str) -> None:
    for fact in facts:
        require(fact in message, f"no '{fact}' in '{message}'")


def a_named_interface_that_is_useless_is_explained_on_every_rank() -> None:
    cluster = Cluster(2).plug_in()
    cluster.ip(1, "link add off0 type veth peer name off1")
    cluster.ip(1, "link add bare0 type veth peer name bare1")
    for name in ("bare0", "bare1"):
        cluster.ip(1, f"link set {name} addrgenmode none")
        cluster.ip(1, f"link set {name} up")
    deadline = time.monotonic() + PATIENCE
    show = cluster.on(1, ["ip", "link", "show", "bare0"])
    while b"state UP" not in subprocess.check_output(show):
        require(time.monotonic() < deadline, "bare0 doesn't come up")
    for setting, flaw in (
        ("ib0", "ib0 is absent"),
        ("=off0", "off0 is down"),
        ("bare0", "bare0 has no address"),
    ):
        command = [program("multinode_rank"), str(cluster.folder / setting), "sum"]
        ranks = [
            Process(cluster, 0, command, RANK="0", WORLD_SIZE="2"),
            Process(cluster, 1, command, RANK="1", WORLD_SIZE="2", RINGFENCE_SOCKET_IFNAME=setting),
        ]
        for rank in ranks:
            spelling = f'RINGFENCE_SOCKET_IFNAME="{setting}"'
            require_words(rank.expect("error"), "rank 1", spelling, flaw, "would do: lo, eth0")


def link_local_ipv6_alone_is_said_to_be_unsupported() -> None:
    if not Path("/proc/net/if_inet6").exists():
        skip("needs IPv6")
    cluster = Cluster(2).plug_in()
    for node in range(2):
        cluster.ip(node, "address flush dev eth0")
        cluster.ip(node, f"address add fe80::{node + 1}/64 nodad dev eth0")
    cluster.environment["RINGFENCE_TIMEOUT"] = "0.5"
    for rank in launch(cluster, [0, 1], "sum"):
        require_words(rank.expect("error"), "eth0", "IPv6 link-local one, which isn't supported")


def ipv6_alone_is_enough() -> None:
    if not Path("/proc/net/if_inet6").exists():
        skip("needs IPv6")
    expect_right_sums(launch(Cluster(2).plug_in(ipv6_only=True), [0, 1, 0], "sum"), 2)


def one_node_needs_no_network_and_no_dev_shm() -> None:
    cluster = Cluster(1)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", "/dev/shm"], check=True)
    expect_right_sums(launch(cluster, [0, 0, 0], "sum"), 1)


def strangers_are_ignored_and_two_nodes_need_no_dev_shm() -> None:
    cluster = Cluster(2).plug_in()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", "/dev/shm"], check=True)
    nodes = [0, 1]
    first = start_rank(cluster, nodes, 0, "sum")
    deadline = time.monotonic() + PATIENCE
    ports: list[str] = []
    while len(ports) < 2:  # the rendezvous, and rank 0's own
        require(time.monotonic() < deadline, "rank 0 doesn't listen")
        listing = subprocess.check_output(cluster.on(0, ["ss", "-ltnH"]), text=True)
        ports = [line.split()[3] for line in listing.splitlines()]
    Process(cluster, 1, [sys.executable, "-c", STRANGER, *ports]).expect("connected")
    expect_right_sums([first, start_rank(cluster, nodes, 1, "sum")], 2)


def an_unreachable_rendezvous_names_its_addresses() -> None:
    cluster = Cluster(2).plug_in()
    cluster.ip(1, "link set eth0 down")
    message = launch(cluster, [0, 1], "sum")[1].expect("error")
    require(cluster.names[0] in message and "RINGFENCE_SOCKET_IFNAME" in message, message)


CASES: list[Callable[[], None]] = [
    mpirun_on_two_nodes,
    mpirun_on_three_nodes_with_ranks_dealt_in_turn,
    ringfence_run_reaches_other_nodes_through_mpirun,
    interface_counters_agree_with_the_plan,
    survivors_of_a_killed_node_shrink,
    survivors_of_a_cut_link_shrink,
    useless_interfaces_are_passed_over,
    the_good_interface_may_be_the_last_of_many,
    a_named_interface_that_is_useless_is_explained_on_every_rank,
    link_local_ipv6_alone_is_said_to_be_unsupported,
    ipv6_alone_is_enough,
    one_node_needs_no_network_and_no_dev_shm,
    strangers_are_ignored_and_two_nodes_need_no_dev_shm,
    an_unreachable_rendezvous_names_its_addresses,
]

if __name__ == "__main__":
    isolate()
    {case.__name__: case for case in CASES}[sys.argv[2]]()
