"""Under `ringfence run`, JAX calls this before it starts XLA.

XLA's ragged all-to-all reads NCCL's windows from its own kernels, and takes sends and receives in
their place only if a flag allows it. A flag that it doesn't know ends the process, so `ringfence
run` cannot set one for every JAX.
"""

import os
import subprocess
import sys

FLAGS = (
    "--xla_gpu_allow_ragged_all_to_all_nccl_send_recv_fallback=true",
    "--xla_gpu_experimental_ragged_all_to_all_use_barrier_with_nccl=false",
)
READ_FLAGS = (
    "from jaxlib import xla_client;"
    "xla_client.CompileOptions().executable_build_options.debug_options"
)


def is_known(flag: str) -> bool:
    command, environment = [sys.executable, "-c", READ_FLAGS], os.environ | {"XLA_FLAGS": flag}
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def initialize() -> None:
    given = os.environ.get("XLA_FLAGS", "").strip()
    if given and not given.startswith("-"):  # it names a file of flags
        return
    added = [flag for flag in FLAGS if flag.partition("=")[0] not in given and is_known(flag)]
    os.environ["XLA_FLAGS"] = " ".join([given, *added]).strip()
