"""The CSV file that holds every measured figure."""

import csv
import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

GPU_RANKS = (2, 4, 8)
GPU_TYPES = ("float32", "bfloat16")
GPU_SIZES = (*(8 * 4**step for step in range(14)), 2**30)
CPU_SIZES = tuple(8 * 4**step for step in range(13))
OTHER_COLLECTIVES = ("all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall")
SUITE_CASES = ("suite", "suite-4")
# The kinds of call in the suite, and how many rows each has.
SUITE_KINDS = {"unaligned": 21, "odd counts": 21, "operators": 18, "groups": 10, "sends": 8}
GPU_CASES = ("plain", "others", "creation", "registered", "graph", "ring", "tree", *SUITE_CASES)
CPU_CASES = ("cpu", "cpu-shared")


class Refusal(Exception):
    """Something that the user can mend."""


@dataclass(frozen=True)
class Result:
    """Times are in microseconds. The case `creation` has rows for `time` and `memory` (bytes).

    In the suite, `collective` is the kind, a colon, and the call in words.
    """

    case: str
    ranks: int
    collective: str
    type: str
    size: int
    algorithm: str
    ours: float
    peer: float
    ours_spread: int  # the range of the repeats, in percent of their median
    peer_spread: int
    floor: float  # 0 where there is none
    setup: str  # the machine and the peer, in the first row of each case and rank count

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    @property
    def series(self) -> str:
        """The collective, or in the suite the kind of call."""
        return self.collective.partition(":")[0]


COLUMNS = [field.name for field in fields(Result)]


def select(results: Iterable[Result], **wanted: object) -> list[Result]:
    return [r for r in results if all(getattr(r, key) == value for key, value in wanted.items())]


def merge(old: list[Result], new: list[Result]) -> list[Result]:
    """A case at one rank count is replaced whole, so its rows always come from one run."""
    replaced = {(r.case, r.ranks) for r in new}
    kept = [r for r in old if (r.case, r.ranks) not in replaced]
    return sorted(kept + new, key=lambda r: ((GPU_CASES + CPU_CASES).index(r.case), r.ranks))


def parse(cells: list[str]) -> Result:
    case, ranks, collective, kind, size, algorithm, ours, peer, spread, peers, floor, setup = cells
    result = Result(
        case, int(ranks), collective, kind, int(size), algorithm,
        float(ours), float(peer), int(spread), int(peers), float(floor), setup,
    )  # fmt: skip
    if case not in GPU_CASES + CPU_CASES:
        raise ValueError(f"no case is called {case!r}")
    if not all(math.isfinite(value) for value in (result.ours, result.peer, result.floor)):
        raise ValueError("a figure isn't finite")
    if collective != "memory" and min(result.ours, result.peer, result.size) <= 0:
        raise ValueError("a time or a size isn't above zero")
    return result


def load(path: Path) -> list[Result]:
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.reader(file)
        try:
            if next(reader, None) != COLUMNS:
                raise ValueError(f"the columns aren't {','.join(COLUMNS)}")
            return [parse(cells) for cells in reader]
        except (ValueError, csv.Error) as error:
            raise Refusal(f"{path}, line {reader.line_num}: {error}; measure again") from error


def save(path: Path, results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for result in results:
            writer.writerow(f"{v:.8g}" if isinstance(v, float) else v for v in astuple(result))


def size_name(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size} B"
