"""`ringfence tune` on host ranks: tune_test.py PROGRAM BENCH. No time is judged."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, BENCH = sys.argv[1:3]
EXAMPLE = Path(__file__).resolve().parent / "data/format-1.json"
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("RINGFENCE_")} | {
    "RINGFENCE_BACKEND": "host",
    "RINGFENCE_SOCKET_IFNAME": "lo",
    "RINGFENCE_TIMEOUT": "60",
}


class Tune(unittest.TestCase):
    def setUp(self) -> None:
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        self.file = folder / "tuning.json"
        self.tune = [PROGRAM, "tune", "--output", str(self.file)]

    def output(self, *command: str, status: int = 0, **more: str) -> str:
        ran = subprocess.run(
            command,
            env=ENVIRONMENT | more,
            capture_output=True,
            text=True,
            timeout=500,
            check=False,
        )
        self.assertEqual(ran.returncode, status, ran.stdout + ran.stderr)
        return ran.stdout if status == 0 else ran.stderr

    def write(self, cpu: str, ranks: int, nodes: int, algorithm: str) -> None:
        """One rule for each collective, at every size."""
        file = json.loads(EXAMPLE.read_text()) | {"cpu": cpu}
        rule = {"above_bytes": 0, "up_to_bytes": 2**30, "algorithm": algorithm, "one_hop": True}
        names = ("AllReduce", "Broadcast", "Reduce", "AllGather", "ReduceScatter")
        rules = [rule | {"collective": name} for name in names]
        file["communicators"][0] |= {"ranks": ranks, "nodes": nodes, "gpus": 0, "algorithms": rules}
        self.file.write_text(json.dumps(file))

    def picked(self, flags: str, **more: str) -> set[str]:
        command = [BENCH, "-n", "1", "--repeats", "1", "--format", "json", *flags.split()]
        report = json.loads(
            self.output(*command, status=0, RINGFENCE_TUNING=str(self.file), **more)
        )
        return {row["algorithm"] for row in report["rows"]}

    def test_it_adds_to_a_file_that_the_library_then_follows(self) -> None:
        self.write("", 3, 1, "tree")
        shown = self.output(*self.tune, "--ranks", "2", "--max-size", "4K")
        self.assertRegex(
            shown, r"(?s)2 ranks on CPUs.*AllGather.*times as fast.*RINGFENCE_TUNING=/"
        )
        self.assertEqual(list(self.file.parent.iterdir()), [self.file])
        entries = json.loads(self.file.read_text())["communicators"]
        self.assertEqual([entry["ranks"] for entry in entries], [3, 2])
        self.assertEqual(self.picked("--ranks 3 --sizes 8,1M"), {"tree"})
        self.assertEqual(self.picked("--ranks 4 --sizes 8,1M"), {"direct"})

    def test_one_hop_is_right_at_sizes_where_the_defaults_never_take_it(self) -> None:
        flags = "all_reduce,broadcast,reduce,all_gather,reduce_scatter --ranks 3 --place all -r 1"
        flags += " --sizes 12,70004,3000012 -d float32,bfloat16 -R"
        for nodes, sizes in [(1, "3"), (3, "1"), (2, "2,1")]:
            if nodes > 1 and "no UCX" in self.output(PROGRAM, "doctor"):
                self.skipTest("this build has no UCX")
            self.write("", 3, nodes, "direct")
            for memory in ("0", "2"):
                picked = self.picked(f"{flags} {memory}", RINGFENCE_NODE_SIZES=sizes)
                self.assertEqual(picked, {"direct"})

    def test_a_file_for_another_machine_is_refused_and_kept(self) -> None:
        self.write("Example CPU", 2, 1, "ring")
        before = self.file.read_text()
        words = 'whose CPU is "Example CPU", but here it is'
        self.assertIn(words, self.output(BENCH, status=1, RINGFENCE_TUNING=str(self.file)))
        self.assertIn(words, self.output(*self.tune, "--max-size", "4K", status=2))
        self.assertEqual(self.file.read_text(), before)

    def test_bad_usage_is_named_before_anything_is_timed(self) -> None:
        self.file.write_text("notes")
        for flags, words in [
            ("--max-size 4K", "left as it is"),
            ("--max-size 1T", "from 4K to 16G"),
            ("--max-size lots", '--max-size is "lots"'),
            ("--max-size 4K --ranks 1", "nothing to tune"),
        ]:
            self.assertIn(words, self.output(*self.tune, *flags.split(), status=2))
        self.assertEqual(self.file.read_text(), "notes")
        self.assertIn("unset it", self.output(*self.tune, status=2, RINGFENCE_ALGO="ring"))
        nowhere = (PROGRAM, "tune", "--max-size", "4K", "-o", "/absent/file")
        self.assertIn("cannot write", self.output(*nowhere, status=2))


if __name__ == "__main__":
    outcome = unittest.main(argv=sys.argv[:1], exit=False).result
    sys.exit(1 if not outcome.wasSuccessful() else 77 if outcome.skipped else 0)
