"""Loads the drop-in beside a stand-in for a ROCm wheel: wheel_test.py STAND_INS LIB REAL_HIP."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

STAND_INS, LIB, REAL_HIP = map(Path, sys.argv[1:4])

# Python loads an extension privately, and long after the preload.
PROGRAM = """
import ctypes, itertools, sys
torch = ctypes.CDLL(sys.argv[1])
torch.all_reduce()
torch.imports.restype = ctypes.POINTER(ctypes.c_void_p)
imports = list(itertools.takewhile(bool, torch.imports()))
for line in open("/proc/self/maps"):
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    if "libamdhip64" in line:
        print("runtime", line.split()[-1])
    if any(start <= address < end for address in imports):
        print("imports", line.split()[-1])
"""


class Wheel(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
        for library in STAND_INS.glob("*.so"):
            shutil.copy(library, self.folder)
        shutil.copytree(LIB / "ringfence", self.folder / "moved", symlinks=True)
        self.drop_in = self.folder / "moved/compat/librccl.so.1"
        self.runtime = self.folder / "libamdhip64.so"

    def bundle_real_runtime(self) -> None:
        """Under a soname without a version, as in the wheels."""
        image = REAL_HIP.read_bytes()
        self.runtime.write_bytes(re.sub(rb"(libamdhip64\.so)\.\d\0", rb"\1\0\0\0", image))

    def output(self, *preloads: Path, **variables: str) -> str:
        settings = {"RINGFENCE_BACKEND": "host", "RINGFENCE_SOCKET_IFNAME": "lo"}
        settings["LD_PRELOAD"] = ":".join(map(str, [self.drop_in, *preloads]))
        command = [sys.executable, "-c", PROGRAM, str(self.folder / "libwheel_torch.so")]
        return subprocess.check_output(
            command, env=os.environ | settings | variables, text=True, timeout=120
        )

    def test_it_runs_on_the_wheels_runtime_alone_and_serves_every_import(self) -> None:
        self.bundle_real_runtime()
        self.assertEqual(
            set(self.output().splitlines()),
            {"sums 3 3", f"runtime {self.runtime}", f"imports {self.drop_in}"},
        )

    def test_a_runtime_of_another_release_is_refused(self) -> None:
        self.assertIn(f"error 5: this process uses HIP 99.1 ({self.runtime})", self.output())

    def test_calls_are_ranges_only_under_a_profiler(self) -> None:
        self.bundle_real_runtime()
        roctx = self.folder / "libwheel_roctx.so"
        self.assertNotIn("push", self.output(roctx))
        self.assertRegex(
            self.output(roctx, ROCTRACER_DOMAIN="roctx"),
            r"^push AllReduce 4 bytes, communicator ([0-9a-f]{16}) rank 0\npop\n"
            r"push AllReduce 4 bytes, communicator \1 rank 1\npop\npush GroupEnd\npop\n",
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
