"""The plot of all-reduce against the peer, as SVG: times above and ratios below."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from results import Result, select, size_name

OURS, PEER, FLOOR, GRID, INK = "#0969da", "#d1571b", "#8c959f", "#e4e8ec", "#24292f"
DASHES = {"plain": "none", "registered": "6 4"}
WIDTH, HEIGHT, LEFT, RIGHT, GAP = 960, 560, 72, 24, 28


@dataclass(frozen=True)
class Axis:
    """A logarithmic scale, from values to pixels."""

    least: float
    most: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = math.log(value / self.least) / math.log(self.most / self.least)
        return self.start + share * (self.end - self.start)


def label(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def line(
    points: Iterable[tuple[float, float]], colour: str, width: float, dashes: str = "none"
) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
        f'stroke-dasharray="{dashes}" stroke-linejoin="round"/>'
    )


def ticks(axis: Axis, base: int) -> list[float]:
    first, last = (round(math.log(value, base)) for value in (axis.least, axis.most))
    return [float(base) ** power for power in range(first, last + 1)]


def axis_for(values: list[float], base: int, bottom: float, top: float) -> Axis:
    first = math.floor(math.log(min(values), base))
    last = max(math.ceil(math.log(max(values), base)), first + 1)
    return Axis(float(base) ** first, float(base) ** last, bottom, top)


def grid(x: Axis, y: Axis, base: int, unit: str, labelled: bool) -> list[str]:
    parts = []
    for value in ticks(y, base):
        parts.append(line([(x.start, y(value)), (x.end, y(value))], GRID, 1))
        if labelled:
            parts.append(label(x.start - 6, y(value) + 4, f"{value:,.10g}{unit}", "end"))
    for size in (8, 2**10, 2**15, 2**20, 2**25, 2**30):
        if x.least <= size <= x.most:
            parts.append(line([(x(size), y.start), (x(size), y.end)], GRID, 1))
            parts.append(label(x(size), y.start + 15, size_name(size), more=' font-size="11"'))
    return parts


def panel(rows: list[Result], x: Axis, time: Axis, ratio: Axis) -> list[str]:
    floor = [r for r in select(rows, case=rows[-1].case) if r.floor >= time.least]
    parts = [
        line(((x(r.size), time(r.floor)) for r in floor), FLOOR, 1.5, "2 3"),
        line([(x.start, ratio(1)), (x.end, ratio(1))], PEER, 1.2),
    ]
    for case, dashes in DASHES.items():
        series = select(rows, case=case)
        parts += [
            line(((x(r.size), time(r.peer)) for r in series), PEER, 2, dashes),
            line(((x(r.size), time(r.ours)) for r in series), OURS, 2, dashes),
            line(((x(r.size), ratio(r.ratio)) for r in series), OURS, 2, dashes),
        ]
    return parts


def legend() -> list[str]:
    parts = []
    for x, words, colour, dashes in (
        (LEFT, "Ringfence", OURS, "none"),
        (LEFT + 130, "Ringfence, registered", OURS, DASHES["registered"]),
        (LEFT + 330, "NCCL", PEER, "none"),
        (LEFT + 435, "NCCL, symmetric windows", PEER, DASHES["registered"]),
        (LEFT + 665, "floor: a plain copy", FLOOR, "2 3"),
    ):
        parts += [
            line([(x, 70), (x + 28, 70)], colour, 2, dashes),
            label(x + 35, 74, words, "start"),
        ]
    return parts


def draw(results: list[Result]) -> str | None:
    """None if no GPU all-reduce was measured."""
    rows = [r for r in select(results, type="float32") if r.case in DASHES]
    if not rows:
        return None
    columns = sorted({r.ranks for r in rows})
    time = axis_for([value for r in rows for value in (r.ours, r.peer)], 10, 335, 112)
    ratio = axis_for([0.9, 1.1, *(r.ratio for r in rows)], 2, 525, 375)
    sizes = [r.size for r in rows]
    machine = next((r.setup.split(";")[0] for r in rows if r.setup), "")
    # There is a floor only where all ranks share one GPU.
    shared = ". The ranks share it, so this measures kernels and protocol, not links."
    title = "All-reduce of float32: Ringfence against NCCL"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        label(LEFT, 27, title, "start", ' font-size="17" font-weight="bold"'),
        label(LEFT, 47, machine + (shared if all(r.floor for r in rows) else ""), "start"),
        *legend(),
    ]
    for axis, words in ((time, "microseconds a call"), (ratio, "NCCL's time over ours")):
        middle = (axis.start + axis.end) / 2
        parts.append(label(16, middle, words, more=f' transform="rotate(-90 16 {middle:.1f})"'))
    pitch = (WIDTH - LEFT - RIGHT + GAP) / len(columns)
    for column, ranks in enumerate(columns):
        left = LEFT + column * pitch
        x = Axis(min(sizes) / 1.5, max(sizes) * 1.5, left, left + pitch - GAP)
        parts.append(
            label((x.start + x.end) / 2, 103, f"{ranks} ranks", more=' font-weight="bold"')
        )
        parts += grid(x, time, 10, "", column == 0) + grid(x, ratio, 2, "×", column == 0)
        parts += panel(select(rows, ranks=ranks), x, time, ratio)
    return "\n".join([*parts, "</svg>\n"])
