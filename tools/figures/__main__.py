"""Measures the speed targets, and redraws the tables and the plot in docs/ from the results."""

import argparse
import os
import sys
from pathlib import Path

from measure import Plan, measure
from plot import draw
from results import CPU_CASES, GPU_CASES, GPU_RANKS, GPU_SIZES, Refusal, load, merge, save
from tables import fill_in

ROOT = Path(__file__).resolve().parents[2]


def within(least: int, most: int, word: str) -> int:
    if not word.isdecimal() or not least <= int(word) <= most:
        raise argparse.ArgumentTypeError(f"{word!r} isn't a whole number from {least} to {most}")
    return int(word)


def rank_counts(words: str) -> list[int]:
    return [within(2, 32, word) for word in words.split(",")]


def case_names(words: str) -> list[str]:
    groups = {"all": GPU_CASES + CPU_CASES, "gpu": GPU_CASES}
    cases = [case for word in words.split(",") for case in groups.get(word, (word,))]
    for case in cases:
        if case not in groups["all"]:
            known = ", ".join((*groups["all"], *groups))
            raise argparse.ArgumentTypeError(f"no case is called {case!r}; use {known}")
    return cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 tools/figures", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    measuring = verbs.add_parser("measure", help="run the cases, and keep them in the CSV file")
    rendering = verbs.add_parser("render", help="redraw the tables and the plot from the CSV file")
    both = verbs.add_parser("all", help="measure, then render")
    cpu_ranks = 8 if len(os.sched_getaffinity(0)) >= 8 else 2
    for verb in (measuring, both):
        add = verb.add_argument
        add("--build", type=Path, default=ROOT / "build", help="the build folder (build)")
        add("--peer", type=Path, help="libnccl.so.2; for ranks that share a GPU, MPS must be on")
        add(
            "--cases",
            type=case_names,
            default="all",
            help=f"{', '.join(GPU_CASES + CPU_CASES)}; gpu; all (default)",
        )
        add("--ranks", type=rank_counts, default=list(GPU_RANKS), help="GPU rank counts (2,4,8)")
        add("--cpu-ranks", type=rank_counts, default=[cpu_ranks], help="8, or 2 with fewer cores")
        add("--largest", type=lambda w: within(8, 2**40, w), default=GPU_SIZES[-1], help="bytes")
        add("--seed", type=lambda w: within(0, 2**31 - 1, w), default=2027, help="of the suite")
        add("--repeat-ms", type=lambda w: within(1, 10000, w), default=16, help="a repeat (16)")
        add(
            "--timeout", type=lambda w: within(1, 86400, w), default=120, help="seconds a run (120)"
        )
    rendering.add_argument("more", nargs="*", type=Path, help="CSV files to merge in first")
    for verb in (rendering, both):
        verb.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    for verb in (measuring, rendering, both):
        verb.add_argument("--csv", type=Path, default=ROOT / "docs/figures/results.csv")
    return parser.parse_args()


def render(path: Path, more: list[Path], page: Path) -> None:
    results = load(path) if path.exists() else []
    for other in more:
        results = merge(results, load(other))
    if not results:
        raise Refusal(f"{path} holds no results; measure first")
    filled = fill_in(page.read_text(encoding="utf-8"), results)
    if more:
        save(path, results)
    page.write_text(filled, encoding="utf-8")
    print(f"wrote {page}")
    if picture := draw(results):
        target = path.with_name("all-reduce.svg")
        target.write_text(picture, encoding="utf-8")
        print(f"wrote {target}")


def main() -> int:
    given = parse_arguments()
    try:
        if given.verb != "render":
            plan = Plan(
                bench=given.build.resolve() / "bin/ringfence-bench",
                peer=given.peer and given.peer.absolute(),
                cases=given.cases,
                gpu_ranks=given.ranks,
                cpu_ranks=given.cpu_ranks,
                largest=given.largest,
                seed=given.seed,
                repeat_ms=given.repeat_ms,
                timeout=given.timeout,
            )
            if not measure(plan, given.csv):
                return 1
        if given.verb != "measure":
            render(given.csv, getattr(given, "more", []), given.page)
    except (Refusal, OSError) as error:
        print(f"figures: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
