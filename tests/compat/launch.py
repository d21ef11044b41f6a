"""Runs a Python script as several ranks on this machine, with a collective library preloaded.

"{folder}" in the script's arguments stands for an empty folder in which the ranks can meet.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time

SKIP = 77


def wait_for(ranks: list[subprocess.Popen[bytes]], seconds: float) -> list[int]:
    """Gives every rank its time, since ending one in a kernel can harm others on its GPU."""
    deadline = time.monotonic() + seconds
    try:
        return [rank.wait(max(0.0, deadline - time.monotonic())) for rank in ranks]
    except subprocess.TimeoutExpired:
        print(f"FAIL the ranks were still running after {seconds:g} s")
        return [1]
    finally:
        for rank in ranks:
            if rank.poll() is None:
                rank.kill()
                rank.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, choices=range(1, 65), metavar="N")
    parser.add_argument("--preload", help="the drop-in, or another library with NCCL's interface")
    parser.add_argument("--needs", help="skip unless this Python package is installed")
    parser.add_argument("--seconds", type=float, default=300, help="how long the ranks may take")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    options = parser.parse_args()
    if not options.script:
        parser.error("name a script")
    if options.needs and importlib.util.find_spec(options.needs) is None:
        print(f"SKIP {options.needs} isn't installed")
        return SKIP

    shared = os.environ | {
        "WORLD_SIZE": str(options.ranks),
        "RINGFENCE_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    if options.preload:
        # The loader only warns of a missing preload, and the ranks would pass on the wrong library.
        if not os.path.isfile(options.preload):
            parser.error(f"{options.preload} doesn't exist")
        shared["LD_PRELOAD"] = os.path.abspath(options.preload)

    with tempfile.TemporaryDirectory() as folder:
        script = [word.replace("{folder}", folder) for word in options.script]
        ranks = [
            subprocess.Popen(
                [sys.executable, "-B", "-u", *script],
                env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(options.ranks)
        ]
        codes = set(wait_for(ranks, options.seconds))
    return codes.pop() if codes in ({0}, {SKIP}) else 1


if __name__ == "__main__":
    sys.exit(main())
