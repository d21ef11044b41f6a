"""Times host all-reduce beside Open MPI's over TCP, across two network namespaces.

    against_mpi.py BUILD_FOLDER [flags of ringfence-bench]

Each node has one rank, bound to a core of its own. Run it on an idle machine.
"""

import os
import subprocess
import sys
from pathlib import Path

from cluster import Cluster, isolate

DEFAULTS = ["-b", "1M", "-e", "128M", "--repeats", "9"]


def main() -> int:
    if len(sys.argv) < 2 or not (bench := Path(sys.argv[1], "bin/ringfence-bench")).exists():
        print(__doc__, file=sys.stderr)
        return 2
    isolate()
    cluster = Cluster(2).plug_in()
    cores = sorted(os.sched_getaffinity(0))
    bind = (
        f"core={cores[0]}; [ $OMPI_COMM_WORLD_RANK = 0 ] || core={cores[-1]}; "
        'exec taskset -c $core "$@"'
    )
    command = cluster.mpirun([1, 1], {"mpi_yield_when_idle": "0"})
    command += ["sh", "-c", bind, "sh", str(bench.resolve()), "--against", "mpi"]
    tuning = {k: v for k, v in os.environ.items() if k.startswith(("RINGFENCE_", "UCX_"))}
    return subprocess.call(command + (sys.argv[2:] or DEFAULTS), env=cluster.environment | tuning)


if __name__ == "__main__":
    sys.exit(main())
