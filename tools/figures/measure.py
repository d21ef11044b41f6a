"""Runs ringfence-bench for each case, and keeps what it measured."""

import datetime
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from results import (
    CPU_CASES,
    CPU_SIZES,
    GPU_SIZES,
    GPU_TYPES,
    OTHER_COLLECTIVES,
    SUITE_CASES,
    Refusal,
    Result,
    load,
    merge,
    save,
    select,
    size_name,
)

# The peer's blocks on a shared GPU, all ranks together: the most that are resident on an H100.
PEER_BLOCKS = 128
SUITE_BYTES = 128 * 2**20
# Longer than ringfence-bench takes to end its ranks.
GRACE_SECONDS = 15
# The cases that need the same settings.
TOGETHER: tuple[str, ...] = ("plain", "others", "creation")


@dataclass(frozen=True)
class Plan:
    bench: Path
    peer: Path | None
    cases: list[str]
    gpu_ranks: list[int]
    cpu_ranks: list[int]
    largest: int
    seed: int
    repeat_ms: int
    timeout: int


@dataclass(frozen=True)
class Launch:
    """One start of the benchmark. Starting costs seconds, so cases share one where they can."""

    cases: list[str]
    flags: list[str]
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def on_cpu(self) -> bool:
        return self.cases[0] in CPU_CASES

    @property
    def is_suite(self) -> bool:
        return self.cases[0] in SUITE_CASES


def launches(cases: list[str]) -> list[Launch]:
    found = []
    if shared := [case for case in TOGETHER if case in cases]:
        collectives = ["all_reduce"] if "plain" in shared or "others" not in shared else []
        collectives += OTHER_COLLECTIVES if "others" in shared else []
        creation = ["--creation", "3"] if "creation" in shared else []
        found.append(Launch(shared, [",".join(collectives), *creation]))
    alone = [
        Launch(["registered"], ["-R", "2"]),
        Launch(["graph"], ["-n", "20", "-G", "10"]),
        Launch(["ring"], ["--algorithm", "ring"], {"NCCL_ALGO": "Ring"}),
        Launch(["tree"], ["--algorithm", "tree"], {"NCCL_ALGO": "Tree"}),
        Launch(["suite"], []),
        Launch(["suite-4"], [], {"RINGFENCE_MAX_BLOCKS": "4", "NCCL_MAX_CTAS": "4"}),
        Launch(["cpu"], []),
        Launch(["cpu-shared"], ["-R", "2"]),
    ]
    return found + [launch for launch in alone if launch.cases[0] in cases]


def command_for(plan: Plan, launch: Launch, ranks: int) -> tuple[list[str], dict[str, str]]:
    environment = {k: v for k, v in os.environ.items() if k not in ("NCCL_ALGO", "RINGFENCE_ALGO")}
    environment.setdefault("RINGFENCE_TIMEOUT", "20")
    environment |= {"RINGFENCE_SOCKET_IFNAME": "lo"}
    sizes = [size for size in (CPU_SIZES if launch.on_cpu else GPU_SIZES) if size <= plan.largest]
    if launch.cases == ["creation"]:
        sizes = sizes[-1:]
    command = [str(plan.bench), "--format", "json"]
    if launch.is_suite:
        command += ["--suite", str(plan.seed), "-e", str(min(plan.largest, SUITE_BYTES))]
    else:
        command += ["--sizes", ",".join(map(str, sizes))]
        command += [] if launch.on_cpu else ["-d", ",".join(GPU_TYPES)]
    if launch.on_cpu:
        launcher = ["mpirun", "-np", str(ranks), "-H", f"localhost:{ranks}", "--bind-to", "none"]
        launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
        launcher += ["--mca", "oob_tcp_if_include", "lo"]
        launcher += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        command = [*launcher, *command, "--backend", "host", "--against", "mpi"]
        command += ["-n", "2000", "-w", "100", "--repeat-ms", str(plan.repeat_ms)]
    else:
        environment |= {
            "NCCL_MULTI_RANK_GPU_ENABLE": "1",
            "NCCL_MAX_CTAS": str(PEER_BLOCKS // ranks),
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
        }
        command += ["--backend", "gpu", "--ranks", str(ranks), "--against", str(plan.peer)]
        command += ["-n", "200", "-w", "5", "--repeat-ms", str(plan.repeat_ms)]
    return command + launch.flags, environment | launch.environment


def execute(command: list[str], environment: dict[str, str], timeout: int) -> tuple[str, str]:
    """Returns the output, and why the run failed if it did."""
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
            return output, f"exit status {process.returncode}" if process.returncode else ""
        except subprocess.TimeoutExpired:
            process.terminate()
        try:
            output = process.communicate(timeout=GRACE_SECONDS)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            output = ""
        return output, f"no end after {timeout} s; --timeout sets the limit"


def read_report(output: str) -> dict[str, Any] | None:
    """Skips what a peer library printed, and closes a report that was cut short."""
    lines = [line for line in output.splitlines() if line.startswith(("{", '"', "]"))]
    for ending in ("", "]}"):
        try:
            report: dict[str, Any] = json.loads("".join(lines) + ending)
            return report
        except json.JSONDecodeError:
            continue
    return None


def spread(figures: dict[str, float], prefix: str = "") -> int:
    width = figures[prefix + "max_us"] - figures[prefix + "min_us"]
    return round(100 * width / figures[prefix + "time_us"])


def short(microseconds: float) -> float:
    return float(f"{microseconds:.4g}")


def setup_of(report: dict[str, Any], seed: int | None) -> str:
    names = sorted({device["name"] for device in report["devices"]})
    parts = [f"{len(report['devices'])} x {' and '.join(names)}"]
    parts.append(f"{report['library']} against {report['peer']}")
    if report["blocks"]:
        parts.append(f"at most {report['blocks']} blocks against {report['peer_blocks']}")
    if seed is not None:
        parts.append(f"seed {seed}")
    return "; ".join([*parts, datetime.date.today().isoformat()])


def suite_call(row: dict[str, Any]) -> str:
    group = f"{row['group']} x " if row["group"] > 1 else ""
    operator = f" {row['op']}" if row["op"] else ""
    return f"{row['kind']}: {group}{row['collective']}{operator}"


def results_of(report: dict[str, Any], launch: Launch, seed: int) -> list[Result]:
    ranks = report["ranks"]
    found = []
    for row in report["rows"]:
        case = launch.cases[0]
        if case in TOGETHER:
            case = "plain" if row["collective"] == "all_reduce" else "others"
        times = short(row["time_us"]), short(row["peer_time_us"])
        call = suite_call(row) if launch.is_suite else row["collective"]
        what = call, row["type"], row["size"], row["algorithm"]
        floor = short(row["floor_us"] or 0)
        found.append(
            Result(case, ranks, *what, *times, spread(row), spread(row, "peer_"), floor, "")
        )
    if ours := report["creation"]:
        peer = report["peer_creation"]
        size = max((result.size for result in found), default=1)
        times = short(ours["time_us"]), short(peer["time_us"])
        held = float(round(ours["device_bytes"])), float(round(peer["device_bytes"]))
        found += [
            Result(
                "creation", ranks, "time", "", size, "", *times, spread(ours), spread(peer), 0, ""
            ),
            Result("creation", ranks, "memory", "", size, "", *held, 0, 0, 0, ""),
        ]
    kept = []
    setup = setup_of(report, seed if launch.is_suite else None)
    for case in launch.cases:
        if rows := select(found, case=case):
            kept += [replace(rows[0], setup=setup), *rows[1:]]
    return kept


def objection_to(report: dict[str, Any]) -> str:
    """Why none of the run's figures may be kept."""
    for row in report["rows"]:
        for key, who in (("wrong", "library"), ("peer_wrong", "peer")):
            if row[key] != 0:
                return f"{report[who]} got {row['collective']} of {row['size']} B wrong"
    if report["blocks"] and report["blocks"] > report["peer_blocks"]:
        return "Ringfence may use more blocks than the peer; lower RINGFENCE_MAX_BLOCKS"
    return ""


def print_progress(results: list[Result]) -> None:
    for case, collective in dict.fromkeys((r.case, r.series) for r in results):
        rows = select(results, case=case, series=collective)
        if case == "creation":
            scale, unit = (1e3, "ms") if collective == "time" else (2.0**20, "MiB")
            figures = f"{rows[0].ours / scale:.1f} {unit}, the peer {rows[0].peer / scale:.1f}"
        else:
            worst = min(rows, key=lambda r: r.ratio)
            mean = statistics.geometric_mean(r.ratio for r in rows)
            figures = f"mean {mean:.2f}, worst {worst.ratio:.2f} at {size_name(worst.size)}"
        print(f"  {case} {collective}: {figures}", flush=True)


def require_programs(plan: Plan) -> None:
    if not os.access(plan.bench, os.X_OK):
        raise Refusal(f"{plan.bench} is missing; build it, or give --build")
    on_cpu = {launch.on_cpu for launch in launches(plan.cases)}
    if False in on_cpu and (plan.peer is None or not plan.peer.is_file()):
        raise Refusal(
            "the GPU cases need --peer, the path of libnccl.so.2; or choose other --cases"
        )
    if True in on_cpu and shutil.which("mpirun") is None:
        raise Refusal("the CPU cases need Open MPI's mpirun; install it, or choose other --cases")


def measure(plan: Plan, path: Path) -> bool:
    """Saves after each run. Returns whether all of them succeeded."""
    require_programs(plan)
    results = load(path) if path.exists() else []
    succeeded = True
    for launch in launches(plan.cases):
        for ranks in plan.cpu_ranks if launch.on_cpu else plan.gpu_ranks:
            title = f"{', '.join(launch.cases)} on {ranks} ranks"
            started = time.monotonic()
            output, failure = execute(*command_for(plan, launch, ranks), plan.timeout)
            print(f"{title}: {time.monotonic() - started:.1f} s", flush=True)
            report = read_report(output)
            objection = objection_to(report) if report else failure or "it printed no report"
            if report and not objection:
                measured = results_of(report, launch, plan.seed)
                print_progress(measured)
                results = merge(results, measured)
                save(path, results)
            if objection or failure:
                print(f"figures: {title} failed: {objection or failure}", file=sys.stderr)
                succeeded = False
                break  # more ranks would only spend time on the same failure
    return succeeded
