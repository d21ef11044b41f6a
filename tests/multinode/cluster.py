"""Several nodes on one machine: network namespaces joined by a bridge.

All of it lives in namespaces of the script's own, so nothing reaches the machine's network, and no
interface, mount or process outlives the script.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

SKIPPED = 77
INSIDE = "RF_TEST_INSIDE_CLUSTER"

# Stands in for ssh, which passes no preload on. Open MPI tells nodes apart by their host names.
AGENT = """#!/bin/sh
node=$1
shift
unset LD_PRELOAD
exec ip netns exec "$node" unshare --uts sh -c "hostname node${node##*.}; $*"
"""


def skip(reason: str) -> NoReturn:
    print(f"skipped: {reason}")
    sys.exit(SKIPPED)


def isolate() -> None:
    """Starts this script again in new namespaces, or skips if it may not."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if os.environ.get(INSIDE) == str(os.getpid()):
        return
    for program in ("unshare", "ip", "ss", "mount", "hostname"):
        if shutil.which(program) is None:
            skip(f"needs {program}")
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    trial = (
        "mount -t tmpfs none /run && ip netns add a && ip netns exec a true && "
        "ip link add switch type bridge && ip link add one type veth peer name two"
    )
    result = subprocess.run([*unshare, "sh", "-c", trial], capture_output=True, check=False)
    if result.returncode != 0:
        skip(f"needs the privilege to make network namespaces: {result.stderr.decode().strip()}")
    os.environ[INSIDE] = "1"
    os.execvp(unshare[0], [*unshare, sys.executable, "-B", *sys.argv])


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


class Cluster:
    """Node i has no interface until it is plugged in. Its namespace is named after its address."""

    def __init__(self, nodes: int) -> None:
        subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
        self.folder = Path(tempfile.mkdtemp(dir="/run"))
        self.names = [f"10.77.0.{node + 1}" for node in range(nodes)]
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RINGFENCE_", "UCX_", "OMPI_", "PMIX_", "SLURM_"))
        } | {"RINGFENCE_BACKEND": "host", "RINGFENCE_TIMEOUT": "60", "TMPDIR": str(self.folder)}
        ip("link set lo up")
        ip("link add switch type bridge")
        ip("address add 10.77.0.254/24 dev switch")
        ip("link set switch up")
        for name in self.names:
            ip(f"netns add {name}")

    def ip(self, node: int, words: str) -> None:
        ip(f"-n {self.names[node]} {words}")

    def plug_in(self, ipv6_only: bool = False) -> "Cluster":
        for node, name in enumerate(self.names):
            ip(f"link add port{node} type veth peer name eth0 netns {name}")
            ip(f"link set port{node} master switch up")
            address = f"fd77::{node + 1}/64 nodad" if ipv6_only else f"{name}/24"
            self.ip(node, f"address add {address} dev eth0")
            self.ip(node, "link set eth0 up")
            self.ip(node, "link set lo up")
        return self

    def cut(self, node: int) -> None:
        """Its packets vanish from now on, and it sees no change in its own interface."""
        ip(f"link set port{node} nomaster")

    def on(self, node: int, command: Sequence[str]) -> list[str]:
        return ["ip", "netns", "exec", self.names[node], *command]

    def mpirun(self, sizes: Sequence[int], options: Mapping[str, str] | None = None) -> list[str]:
        """The start of a command that runs sizes[i] ranks on node i."""
        mpirun = shutil.which("mpirun")
        if mpirun is None or b"Open MPI" not in subprocess.check_output([mpirun, "--version"]):
            skip("needs Open MPI's mpirun")
        agent = self.folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        settings = {
            "plm_rsh_agent": str(agent),
            "plm_rsh_no_tree_spawn": "1",
            "pml": "ob1",
            "osc": "^ucx",
            "btl": "tcp,self",
            "mpi_yield_when_idle": "1",
            "rtc": "^hwloc",
            **(options or {}),
        }
        hosts = ",".join(f"{name}:{size}" for name, size in zip(self.names, sizes, strict=False))
        command = [mpirun, "--allow-run-as-root", "--bind-to", "none"]
        command += ["-np", str(sum(sizes)), "-H", hosts]
        for name, value in settings.items():
            command += ["--mca", name, value]
        return command
