"""The installed package, started as people start it."""

import importlib.metadata
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import ringfence

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PACKAGE = Path(ringfence.__file__).parent
BIN = Path(sys.executable).parent
WITHOUT_TORCH = "import sys; sys.modules['torch'] = sys.modules['mpi4py'] = None; "


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output(*command):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*command):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    return output(*launcher, "--master-addr", "127.0.0.1", "--master-port", free_port(), *command)


def test_numpy_under_torchrun():
    lines = sorted(torchrun(EXAMPLES / "numpy_all_reduce.py").splitlines())
    assert lines == [f"rank {rank} of 2 has the sum 3" for rank in range(2)]


def test_ddp_under_torchrun_finds_the_backend_without_an_import():
    assert "step 100" in torchrun(EXAMPLES / "pytorch_ddp.py", "--backend", "ringfence")


def test_the_expert_layer_learns_under_torchrun():
    assert "step 60" in torchrun(EXAMPLES / "expert_layer.py")


def test_numpy_with_torchruns_variables_and_neither_pytorch_nor_mpi():
    program = WITHOUT_TORCH + (EXAMPLES / "numpy_all_reduce.py").read_text()
    shared = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    shared["MASTER_PORT"] = free_port()
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", program],
            env=shared | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    for rank, process in enumerate(processes):
        assert process.communicate(timeout=60)[0] == f"rank {rank} of 2 has the sum 3\n"


def test_numpy_under_mpirun(monkeypatch):
    mpirun = shutil.which("mpirun", path=f"{sys.base_prefix}/bin:{os.environ['PATH']}")
    if not mpirun or not importlib.util.find_spec("mpi4py"):
        pytest.skip("needs mpirun and mpi4py")
    for name, value in {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "PRTE_MCA_if_include": "lo",
    }.items():
        monkeypatch.setenv(name, value)
    program = (EXAMPLES / "numpy_all_reduce.py").read_text()
    program = program.replace("from_torchrun()", "from_mpi(MPI.COMM_WORLD)")
    command = [sys.executable, "-c", f"from mpi4py import MPI; {program}"]
    assert output(mpirun, "-np", "2", "-H", "localhost:2", *command).count("has the sum 3") == 2


def test_a_script_that_ends_with_calls_under_way_lets_them_finish(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import time, torch, torch.distributed as dist\n"
        "dist.init_process_group('ringfence')\n"
        "time.sleep(0.5 * dist.get_rank())\n"
        "work = dist.all_reduce(data := torch.ones(1), async_op=True)\n"
        "if dist.get_rank() == 1 and work.wait(): print(data.item())\n"
    )
    assert torchrun(script) == "2.0\n"


def test_the_programs_the_drop_in_and_the_types_are_installed():
    version = importlib.metadata.version("ringfence")
    assert version in output(BIN / "ringfence", "--version")
    drop_in = Path(output(BIN / "ringfence", "run", "printenv", "LD_PRELOAD").strip().split(":")[0])
    assert drop_in.parent == PACKAGE.resolve() / "lib/ringfence/compat"
    bench = (BIN / "ringfence-bench", "--backend", "host", "--ranks", "2", "-e", "8")
    assert "busbw" in output(*bench, "--against", drop_in)
    for name in ("py.typed", "_native.pyi", "include/ringfence/ringfence.h"):
        assert (PACKAGE / name).exists()
