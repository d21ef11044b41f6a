"""The targets, and the Markdown tables that hold the results against them."""

import html
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from results import (
    CPU_SIZES,
    GPU_RANKS,
    GPU_SIZES,
    GPU_TYPES,
    OTHER_COLLECTIVES,
    SUITE_KINDS,
    Refusal,
    Result,
    select,
    size_name,
)

MIB = 2**20
CPU_RANKS = (2, 8)
# A text for the table, and whether the target is met.
Verdict = tuple[str, bool]


@dataclass(frozen=True)
class Target:
    title: str
    goal: str
    case: str
    judge: Callable[[list[Result]], Verdict]
    collective: str = "all_reduce"
    sizes: tuple[int, int] = (1, GPU_SIZES[-1])
    types: Sequence[str] = GPU_TYPES
    ranks: Sequence[int] = GPU_RANKS

    def rows(self, results: list[Result], ranks: int) -> list[Result]:
        rows = select(results, case=self.case, collective=self.collective, ranks=ranks)
        return [r for r in rows if self.sizes[0] <= r.size <= self.sizes[1]]

    def is_whole(self, rows: list[Result]) -> bool:
        """Sizes are measured upwards, so a run that was cut short lacks its largest."""
        return all(select(rows, type=kind, size=self.sizes[1]) for kind in self.types)


def where(row: Result) -> str:
    return f"{'bf16 ' if row.type == 'bfloat16' else ''}{size_name(row.size)}"


def ratios(least_mean: float, least_worst: float) -> Callable[[list[Result]], Verdict]:
    def judge(rows: list[Result]) -> Verdict:
        mean = statistics.geometric_mean(r.ratio for r in rows)
        worst = min(rows, key=lambda r: r.ratio)
        words = f"{mean:.2f}; {worst.ratio:.2f} at {where(worst)}"
        return words, mean >= least_mean and worst.ratio >= least_worst

    return judge


def speed(
    title: str, case: str, mean: float, worst: float, collective: str = "all_reduce"
) -> Target:
    return Target(title, f"{mean}; {worst}", case, ratios(mean, worst), collective)


def near_floor(rows: list[Result]) -> Verdict:
    if not all(r.floor > 0 for r in rows):
        return "no floor: the ranks didn't share a GPU", False
    worst = max(rows, key=lambda r: r.ours / r.floor)
    return f"{worst.ours / worst.floor:.2f} at {where(worst)}", worst.ours <= 1.1 * worst.floor


def quick_creation(rows: list[Result]) -> Verdict:
    row = rows[0]
    words = f"{1 / row.ratio:.2f} ({row.ours / 1e3:.0f} ms against {row.peer / 1e3:.0f})"
    return words, row.ratio >= 2


def little_memory(rows: list[Result]) -> Verdict:
    row = rows[0]
    return f"{row.ours / MIB:.0f} MiB against {row.peer / MIB:.0f}", row.ours <= 100 * MIB


def low_latency(rows: list[Result]) -> Verdict:
    row = rows[0]
    return f"{1 / row.ratio:.2f} ({row.ours:.2f} µs against {row.peer:.2f})", row.ratio >= 0.5


NAMES = ("AllGather", "ReduceScatter", "Broadcast", "Reduce", "AlltoAll")
SPEED_TARGETS = [
    speed("AllReduce, plain buffers", "plain", 1.5, 1.0),
    speed("AllReduce, registered, against symmetric windows", "registered", 1.3, 0.95),
    speed("AllReduce, plain buffers, replayed from a graph", "graph", 1.3, 1.0),
    *(speed(n, "others", 1.2, 0.9, c) for n, c in zip(NAMES, OTHER_COLLECTIVES, strict=True)),
    speed("Ring against `NCCL_ALGO=Ring`", "ring", 1.0, 0.8),
    speed("Tree against `NCCL_ALGO=Tree`", "tree", 1.0, 0.8),
]
COST_TARGETS = [
    Target(
        "Registered AllReduce from 128 MiB up, over the floor", "at most 1.1", "registered",
        near_floor, sizes=(128 * MIB, GPU_SIZES[-1]),
    ),
    Target(
        "Creation time, over the peer's", "at most 0.5", "creation", quick_creation, "time",
        types=(),
    ),
    Target(
        "Device memory a rank and communicator", "at most 100 MiB", "creation", little_memory,
        "memory", types=("",), ranks=(8,),
    ),
]  # fmt: skip
CPU_TARGETS = [
    Target(title, goal, case, judge, sizes=sizes, types=("float32",), ranks=CPU_RANKS)
    for title, goal, case, judge, sizes in (
        ("From 32 KiB up, plain buffers: mean ratio; worst", "mean 1.5", "cpu",
         ratios(1.5, 0), (32768, CPU_SIZES[-1])),
        ("From 32 KiB up, `rfMemAlloc` buffers: mean ratio; worst", "mean 1.5", "cpu-shared",
         ratios(1.5, 0), (32768, CPU_SIZES[-1])),
        ("8 B, `rfMemAlloc` buffers: time over Open MPI's", "at most 2", "cpu-shared",
         low_latency, (8, 8)),
    )
]  # fmt: skip


def markdown(headings: list[str], rows: list[list[str]], numbers: bool = False) -> str:
    rule = ["---:" if numbers else "---"] * len(headings)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, rule, *rows])


def target_table(targets: list[Target], goal: str, results: list[Result]) -> str:
    columns = sorted({ranks for target in targets for ranks in target.ranks})
    lines = []
    for target in targets:
        cells, verdicts, whole = [], [], True
        for ranks in columns:
            rows = target.rows(results, ranks)
            words, met = target.judge(rows) if rows else ("", True)
            if ranks in target.ranks:
                whole = whole and bool(rows) and target.is_whole(rows)
                verdicts += [met] if rows else []
                words = words if met else f"**{words}**"
            cells.append(words)
        if not verdicts:
            outcome = "not measured"
        elif whole:
            outcome = "met" if all(verdicts) else "**missed**"
        else:
            outcome = "partly measured" if all(verdicts) else "**missed**, partly measured"
        lines.append([target.title, target.goal, *cells, outcome])
    return markdown(["case", goal, *(f"{ranks} ranks" for ranks in columns), "result"], lines)


def suite_table(case: str, least_mean: float, results: list[Result]) -> str:
    """Each cell has the geometric mean, the worst ratio, and how many calls lose."""

    def cell(rows: list[Result], whole: int, least: float) -> str:
        if len(rows) != whole:
            return "partly measured" if rows else "not measured"
        mean = statistics.geometric_mean(r.ratio for r in rows)
        worst = min(r.ratio for r in rows)
        losses = sum(r.ratio < 1 for r in rows)
        words = f"{mean:.2f}" if mean >= least else f"**{mean:.2f}**"
        return f"{words}; **{worst:.2f}**; {losses}" if losses else f"{words}; {worst:.2f}; 0"

    columns = [select(results, case=case, ranks=ranks) for ranks in GPU_RANKS]
    lines = [
        [kind, str(count), *(cell(select(rows, series=kind), count, 1) for rows in columns)]
        for kind, count in SUITE_KINDS.items()
    ]
    total = sum(SUITE_KINDS.values())
    lines.append(["all", str(total), *(cell(rows, total, least_mean) for rows in columns)])
    worst = [min(rows, key=lambda r: r.ratio, default=None) for rows in columns]
    names = [f"{r.collective}, {size_name(r.size)} of {r.type}" if r else "" for r in worst]
    lines.append(["the worst", "", *names])
    return markdown(["kind", "calls", *(f"{ranks} ranks" for ranks in GPU_RANKS)], lines)


def microseconds(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def size_table(title: str, case: str, peer: str, results: list[Result]) -> str:
    rows = select(results, case=case, collective="all_reduce", type="float32")
    if not rows:
        return f"{title}: not measured.\n"
    columns = sorted({r.ranks for r in rows})
    lines = []
    for size in sorted({r.size for r in rows}):
        cells = [size_name(size)]
        for ranks in columns:
            if found := select(rows, ranks=ranks, size=size):
                row = found[0]
                ratio = f"{row.ratio:.2f}" if row.ratio >= 1 else f"**{row.ratio:.2f}**"
                cells += [microseconds(row.ours), microseconds(row.peer), ratio]
            else:
                cells += [""] * 3
        lines.append(cells)
    headings = ["size", *(h for ranks in columns for h in (f"{ranks} ranks", peer, "ratio"))]
    spreads = [
        statistics.median(s)
        for s in zip(*((r.ours_spread, r.peer_spread) for r in rows), strict=True)
    ]
    caption = (
        f"{title}: microseconds for a float32 all-reduce. The typical spread of the repeats is "
        f"{spreads[0]:.0f}% for Ringfence and {spreads[1]:.0f}% for {peer}."
    )
    return f"{caption}\n\n{markdown(headings, lines, numbers=True)}"


def as_text(words: str) -> str:
    """A device's or a library's name is anyone's text."""
    return re.sub(r"([\\|*_`\[\]])", r"\\\1", html.escape(" ".join(words.split()), quote=False))


def setup_table(results: list[Result]) -> str:
    runs: dict[tuple[int, str], list[str]] = {}
    for result in results:
        if result.setup:
            runs.setdefault((result.ranks, result.setup), []).append(result.case)
    lines = [
        [", ".join(cases), str(ranks), as_text(setup)] for (ranks, setup), cases in runs.items()
    ]
    return markdown(["cases", "ranks", "measured on"], lines)


def sections(results: list[Result]) -> dict[str, str]:
    def by_size(peer: str, *cases: tuple[str, str]) -> str:
        return "\n".join(size_table(title, case, peer, results) for title, case in cases)

    return {
        "setup": setup_table(results),
        "suite": suite_table("suite", 1.7, results),
        "suite-4": suite_table("suite-4", 1.0, results),
        "targets": target_table(SPEED_TARGETS, "target: geometric mean; worst size", results),
        "costs": target_table(COST_TARGETS, "target", results),
        "all-reduce": by_size(
            "NCCL",
            ("Plain buffers", "plain"),
            ("`rfMemAlloc` buffers against symmetric windows", "registered"),
            ("Plain buffers, replayed from a graph", "graph"),
        ),
        "cpu-targets": target_table(CPU_TARGETS, "target", results),
        "cpu": by_size(
            "Open MPI", ("Plain buffers", "cpu"), ("`rfMemAlloc` buffers", "cpu-shared")
        ),
    }


def fill_in(page: str, results: list[Result]) -> str:
    """Rewrites what lies between each `<!-- figures:NAME -->` and its `<!-- /figures -->`."""
    known = sections(results)

    def section(match: re.Match[str]) -> str:
        if match[1] not in known:
            raise Refusal(f"there is no table {match[1]!r}; use {', '.join(known)}")
        return f"<!-- figures:{match[1]} -->\n\n{known[match[1]]}\n<!-- /figures -->"

    pattern = r"<!-- figures:(\S+) -->(?:(?!<!-- figures:).)*?<!-- /figures -->"
    filled, count = re.subn(pattern, section, page, flags=re.DOTALL)
    if count == 0 or count != page.count("<!-- figures:"):
        raise Refusal("each table needs a <!-- figures:NAME --> and then a <!-- /figures -->")
    return filled
