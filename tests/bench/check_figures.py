"""Uses tools/figures on invented results, in a temporary folder."""

import csv
import json
import subprocess
import sys
import tempfile
import unittest
import xml.etree.ElementTree as ElementTree
from pathlib import Path

FIGURES = Path(__file__).resolve().parents[2] / "tools/figures"
# Stands in for ringfence-bench: the peer takes twice as long, but half as long at 8 B of ring
# and of the suite's groups.
STAND_IN = r"""
import json, os, sys, time
flags = dict(zip(sys.argv, sys.argv[1:]))
fault = os.environ.get("FAULT")
with open(sys.argv[0] + ".log", "a") as log:
    print(json.dumps({"flags": flags, **os.environ}), file=log)
def cost(time_us):
    return dict(time_us=time_us, min_us=time_us, max_us=time_us, device_bytes=101 * 2**20)
header = dict(
    library="Ours", peer="Peer", ranks=int(flags["--ranks"]), devices=[{"name": "<A|B> & C"}],
    blocks=128 if fault == "blocks" else int(os.environ.get("RINGFENCE_MAX_BLOCKS", 16)),
    peer_blocks=int(os.environ["NCCL_MAX_CTAS"]),
    creation="--creation" in flags and cost(1e4), peer_creation=cost(1e5),
)
print("a peer's chatter\n" + json.dumps(header)[:-1] + ',\n"rows":[')
comma = ""
suite = {"unaligned": 21, "odd counts": 21, "operators": 18, "groups": 10, "sends": 8}
named = next((a for a in sys.argv if a.startswith("all_")), "all_reduce").split(",")
for series in suite if "--suite" in flags else named:
    collective = "reduce" if series in suite else series
    sizes = range(8, 8 + suite[series]) if series in suite else flags["--sizes"].split(",")
    for kind in flags.get("-d", "int8").split(","):
        for size in map(int, sizes):
            if fault == "hang" and size > 128:
                time.sleep(60)
            ours = 4 + size / 1e6
            peer = ours * (0.5 if ("ring" in sys.argv or series == "groups") and size == 8 else 2)
            row = dict(
                collective=collective, type=kind, size=size, algorithm="direct", wrong=0,
                kind=series, op="max", group=3 if series == "groups" else 1,
                floor_us=size / 1e6, peer_wrong=int(fault == "wrong"), **cost(ours),
                **{"peer_" + key: value for key, value in cost(peer).items()},
            )
            print(comma + json.dumps(row), end="", flush=True)
            comma = ",\n"
print("\n]}")
"""
PAGE = "".join(
    f"Before {name}.\n\n<!-- figures:{name} -->\nstale\n<!-- /figures -->\n\n"
    for name in ("setup", "suite-4", "targets", "costs", "all-reduce", "cpu-targets", "cpu")
)


class Figures(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.csv, self.page = self.folder / "results.csv", self.folder / "page.md"
        self.page.write_text(PAGE)
        self.bench = self.folder / "bin/ringfence-bench"
        self.bench.parent.mkdir()
        self.bench.write_text(f"#!{sys.executable}{STAND_IN}")
        self.bench.chmod(0o755)

    def figures(self, *arguments: str | Path, status: int = 0, fault: str = "") -> str:
        command = [sys.executable, "-B", FIGURES, *arguments]
        ran = subprocess.run(command, env={"FAULT": fault}, capture_output=True, timeout=120)
        self.assertEqual(ran.returncode, status, ran.stderr)
        return ran.stderr.decode()

    def measure(self, flags: str, status: int = 0, fault: str = "") -> str:
        paths = ["--build", str(self.folder), "--peer", str(self.bench), "--csv", str(self.csv)]
        return self.figures("measure", *paths, *flags.split(), status=status, fault=fault)

    def render(self, *more: Path, status: int = 0) -> str:
        return self.figures("render", "--csv", self.csv, "--page", self.page, *more, status=status)

    def line(self, start: str) -> str:
        lines = self.page.read_text(encoding="utf-8").splitlines()
        return next(line for line in lines if line.startswith(f"| {start}"))

    def rows(self) -> list[dict[str, str]]:
        return list(csv.DictReader(self.csv.read_text().splitlines()))

    def test_targets_are_met_missed_or_not_measured(self) -> None:
        self.measure("--cases plain,others,creation,registered,ring")
        self.render()
        self.assertRegex(
            self.line("AllReduce, plain buffers |"), r"(2.00; 2.00 at .*){3}\| met \|$"
        )
        self.assertRegex(self.line("AlltoAll"), r"\| met \|$")
        # 28 ratios of 2 and two of a half.
        self.assertRegex(self.line("Ring"), r"\*\*1.82; 0.50 at 8 B\*\* \| \*\*missed\*\* \|$")
        self.assertRegex(self.line("Tree"), r"\| not measured \|$")
        self.assertRegex(self.line("Registered AllReduce"), r"1.03 at 128 MiB \| met \|$")
        self.assertRegex(self.line("Creation"), r"0.10 \(10 ms against 100\) \| met \|$")
        self.assertRegex(self.line("Device memory"), r"101 MiB .* \*\*missed\*\* \|$")
        self.assertIn("| 1078 | 2155 | 2.00 |", self.line("1 GiB"))

    def test_the_suite_gives_each_kind_its_mean_worst_and_losses(self) -> None:
        self.measure("--cases suite-4 --ranks 2,4 --seed 9")
        seen = json.loads(self.bench.with_suffix(".log").read_text().splitlines()[0])
        self.assertEqual((seen["RINGFENCE_MAX_BLOCKS"], seen["NCCL_MAX_CTAS"]), ("4", "4"))
        self.assertEqual(seen["flags"]["--suite"], "9")
        self.render()
        self.assertIn("seed 9", self.line("suite-4"))
        self.assertIn("| 2.00; 2.00; 0 | not measured |", self.line("sends"))
        self.assertIn("| 10 | 1.74; **0.50**; 1 |", self.line("groups"))
        self.assertIn("| 78 | 1.96; **0.50**; 1 |", self.line("all"))
        self.assertIn("| groups: 3 x reduce max, 8 B of int8 |", self.line("the worst"))

    def test_rendering_keeps_the_prose_and_names_stay_text(self) -> None:
        self.measure("--cases plain --ranks 2")
        self.render()
        once = self.page.read_bytes()
        self.render()
        self.assertEqual(self.page.read_bytes(), once)
        self.assertEqual((once.count(b"Before "), once.count(b"stale")), (7, 0))
        self.assertIn(r"&lt;A\|B&gt; &amp; C", self.line("plain"))
        plot = ElementTree.parse(self.folder / "all-reduce.svg").getroot()
        self.assertIn("<A|B> & C", "".join(plot.itertext()))

    def test_the_peer_gets_its_settings(self) -> None:
        self.measure("--cases tree --ranks 4")
        seen = json.loads(self.bench.with_suffix(".log").read_text())
        self.assertEqual((seen["NCCL_ALGO"], seen["NCCL_MAX_CTAS"]), ("Tree", "32"))
        self.assertEqual(seen["flags"]["--algorithm"], "tree")

    def test_a_new_run_replaces_only_its_own_case(self) -> None:
        self.measure("--cases plain,ring --ranks 2")
        other = self.folder / "other.csv"
        self.measure(f"--cases ring --ranks 2 --largest 8 --csv {other}")
        self.render(other)
        self.assertEqual([row["case"] for row in self.rows()], ["plain"] * 30 + ["ring"] * 2)

    def test_a_run_that_is_cut_short_never_counts_as_met(self) -> None:
        self.measure("--cases plain --ranks 4,8")
        errors = self.measure("--cases plain --ranks 2 --timeout 2", status=1, fault="hang")
        self.assertIn("no end after 2 s", errors)
        self.assertEqual(len(self.rows()), 3 + 2 * 30)
        self.render()
        self.assertRegex(self.line("AllReduce, plain buffers |"), r"\| partly measured \|$")

    def test_a_wrong_or_unfair_run_is_not_kept(self) -> None:
        for fault, words in [
            ("wrong", "Peer got all_reduce of 8 B wrong"),
            ("blocks", "more blocks"),
        ]:
            self.assertIn(words, self.measure("--cases plain", status=1, fault=fault))
            self.assertFalse(self.csv.exists())

    def test_bad_input_names_the_cause(self) -> None:
        self.assertIn("measure first", self.render(status=2))
        self.assertIn("use plain, others", self.measure("--cases fast", status=2))
        self.assertIn("--peer", self.measure("--cases ring --peer /no/such", status=2))
        self.assertIn("is missing", self.measure("--build /no/such", status=2))
        self.measure("--cases ring --ranks 2 --largest 8")
        for page, words in [
            ("", "<!-- figures:NAME -->"),
            ("<!-- figures:cpu -->\nprose\n" + PAGE, "<!-- /figures -->"),
            (PAGE.replace(":costs", ":prices"), "no table 'prices'"),
        ]:
            self.page.write_text(page)
            self.assertIn(words, self.render(status=2))
            self.assertEqual(self.page.read_text(), page)
        self.csv.write_text(self.csv.read_text().replace(",4,", ",0,"))
        self.assertIn("line 2", self.render(status=2))


if __name__ == "__main__":
    unittest.main()
