"""Runs clang-tidy once on all that some configured builds compile: tidy.py CLANG_TIDY BUILD..."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODE = ("bench", "examples", "src", "tests", "tools")


def compiled(build: Path) -> Iterator[tuple[str, list[str]]]:
    """Each source with what makes it differ from another build's, and the arguments to check it."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "nanobind-static" in entry["command"]:  # not ours
            continue
        flags = [word for word in shlex.split(entry["command"]) if word.startswith("-D")]
        # The name of a unity file doesn't say which sources it includes.
        yield Path(entry["file"]).read_text() + str(flags), ["-p", str(build), entry["file"]]


def kernels(build: Path) -> Iterator[tuple[str, list[str]]]:
    flags = json.loads((build / "kernels.json").read_text())["flags"].split(";")
    if "hip" not in flags:
        return
    flags += ["--cuda-host-only", "--offload-arch=gfx90a", '-DRF_GPU_TARGETS="gfx90a"']
    for folder in CODE:
        for source in (ROOT / folder).rglob("*.hip"):
            yield str(source), [str(source), "--", *flags]


def check(arguments: list[str]) -> bool:
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--extra-arg=-w"]
    result = subprocess.run([sys.argv[1], *options, *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    units: dict[str, list[str]] = {}
    for build in map(Path, sys.argv[2:]):
        units = dict([*compiled(build), *kernels(build)]) | units
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, units.values()))
    print(f"clang-tidy: {results.count(True)} units are clean, {results.count(False)} are not")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
