"""Runs the program `ringfence` as a user would. Usage: program_test.py PROGRAM [TEST...]"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

PROGRAM = sys.argv.pop(1)
DATA = Path(__file__).resolve().parent.parent / "topology" / "data"
SVG = "{http://www.w3.org/2000/svg}"


def run(*arguments: str | Path, **settings: str) -> subprocess.CompletedProcess[str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RINGFENCE_")}
    return subprocess.run(
        [PROGRAM, *arguments],
        env=inherited | {"RINGFENCE_SOCKET_IFNAME": "lo"} | settings,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )


class Case(unittest.TestCase):
    def output(self, *arguments: str | Path, status: int = 0, **settings: str) -> str:
        result = run(*arguments, **settings)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def refused(self, cause: str, *arguments: str | Path) -> None:
        result = run(*arguments)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn(cause, result.stderr)

    def scratch(self, content: str) -> Path:
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        (folder / "machine.xml").write_text(content)
        return folder / "machine.xml"


class Usage(Case):
    def test_help_lists_the_commands(self) -> None:
        self.assertRegex(self.output("--help"), r"(?s)doctor.*topo.*plan")
        self.assertRegex(self.output("--version"), r"^ringfence \d+\.\d+\.\d+\n$")

    def test_bad_arguments_are_named(self) -> None:
        self.refused("doctor")
        self.refused("docter", "docter")
        self.refused("svg", "topo", "--format", "png")
        self.refused("GPU 5, but there are 5", "topo", "-i", DATA / "mesh.xml", "--gpus", "0,5")
        self.refused("GPU 1 twice", "topo", "-i", DATA / "mesh.xml", "--gpus", "1,1")

    def test_a_bad_file_is_named_with_its_cause(self) -> None:
        empty = self.scratch("")
        for command in ("topo", "plan"):
            self.refused(f'"{empty}" is empty', command, "--input", empty)

    def test_output_that_cannot_be_written_is_a_failure(self) -> None:
        with Path("/dev/full").open("w") as full:
            command = [PROGRAM, "topo", "--input", str(DATA / "mesh.xml")]
            result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
        self.assertEqual(result.returncode, 1, result.stderr)


class Topo(Case):
    def hostile_file(self) -> Path:
        name = "&lt;b&gt;&quot;A&quot; &amp; \\N"
        return self.scratch((DATA / "pcie.xml").read_text().replace("Example GPU", name))

    def test_text_shows_the_matrix_and_the_ring(self) -> None:
        text = self.output("topo", "--input", DATA / "pcie.xml")
        self.assertRegex(text, r"\n +0 +- +P32 +S16 +S16 +H32 +H32 +S16 +S16\n")
        self.assertIn("0 1 4 5 2 3 6 7   crosses sockets 2 times", text)

    def test_json_shows_places_links_and_rings(self) -> None:
        topo = json.loads(self.output("topo", "--input", DATA / "pcie.xml", "--format", "json"))
        self.assertEqual([gpu["socket"] for gpu in topo["gpus"]], [0, 0, 1, 1, 0, 0, 1, 1])
        self.assertEqual(topo["gpus"][2]["nearest_nic"], "0000:85:00.0")
        self.assertEqual(len(topo["links"]), 28)
        self.assertEqual(
            topo["links"][0],
            {"gpus": [0, 1], "path": "pcie_switch", "peer_access": True, "gbps": 31.5},
        )
        self.assertEqual(topo["rings"], [[0, 1, 4, 5, 2, 3, 6, 7]])

    def test_the_setting_names_the_file_and_gpus_picks_from_it(self) -> None:
        arguments = ("topo", "--gpus", "0,2,4", "--json")
        topo = json.loads(self.output(*arguments, RINGFENCE_TOPOLOGY=str(DATA / "mesh.xml")))
        self.assertEqual([gpu["pci_address"][5:7] for gpu in topo["gpus"]], ["01", "03", "05"])
        self.assertEqual(sorted(topo["rings"]), [[0, 1, 2], [0, 2, 1]])

    def test_this_machine_gets_a_ring_through_whatever_gpus_it_has(self) -> None:
        topo = json.loads(self.output("topo", "--format", "json"))
        gpus = list(range(len(topo["gpus"])))
        self.assertEqual([sorted(ring) for ring in topo["rings"][:1]], [gpus] if gpus else [])

    def test_svg_has_an_arrow_for_each_hop(self) -> None:
        for name, hops in {"one-gpu": 0, "mesh": 20, "ring": 12, "pcie": 8}.items():
            svg = self.output("topo", "--input", DATA / f"{name}.xml", "--format", "svg")
            self.assertEqual(len(ElementTree.fromstring(svg).findall(f"{SVG}polygon")), hops)

    def test_a_name_stays_text_in_svg(self) -> None:
        svg = self.output("topo", "--input", self.hostile_file(), "--format", "svg")
        tips = [tip.text for tip in ElementTree.fromstring(svg).iter(f"{SVG}title")]
        self.assertIn('0000:03:00.0 <b>"A" & \\N', tips)

    def test_dot_has_the_rings_and_a_name_stays_text(self) -> None:
        dot = self.output("topo", "--input", self.hostile_file(), "--format", "dot")
        self.assertIn(r'\n<b>\"A\" &amp; \\N"];', dot)
        self.assertIn("ring0_5 -> ring0_2 [color=red];", dot)


class Plan(Case):
    def test_its_options_reach_the_plan(self) -> None:
        arguments = ("plan", "--input", DATA / "mesh.xml", "--nodes", "3", "--algorithm", "ring")
        self.assertRegex(self.output(*arguments), r"15 on 3 nodes\nalgorithm +ring")

    def test_both_flags_for_the_network_take_gigabytes(self) -> None:
        arguments = ("plan", "--input", DATA / "mesh.xml", "--nodes", "2")
        for flag in ("--network-gbps", "--network-gbytes-per-s"):
            self.assertIn("50 GB/s each way", self.output(*arguments, flag, "50"))


class Doctor(Case):
    def report(self, *arguments: str, status: int = 0, **settings: str) -> Any:
        report = json.loads(self.output("doctor", "--json", *arguments, status=status, **settings))
        self.assertEqual(report["passed"], status == 0)
        for finding in report["findings"]:
            self.assertEqual(finding["remedy"] is None, finding["status"] == "ok", finding)
        return report

    def test_it_measures_real_transfers_on_each_backend(self) -> None:
        report = self.report()
        measured = [f for f in report["findings"] if "measured_gbps" in f]
        self.assertEqual([f["check"] for f in measured[-2:]], ["link", "all_reduce"])
        all_reduces = [f for f in measured if f["check"] == "all_reduce"]
        self.assertEqual(len(all_reduces), 2 if report["runtime"]["gpus"] else 1)
        for finding in measured:
            self.assertGreater(min(finding["measured_gbps"], finding["expected_gbps"]), 0)

    def test_text_marks_the_settings_that_are_set(self) -> None:
        text = self.output("doctor", RINGFENCE_BACKEND="host")
        self.assertRegex(text, r"\* RINGFENCE_BACKEND +host .*\n  RINGFENCE_ALGO +auto ")
        self.assertIn("All-reduce on 2 CPU ranks: right", text)
        self.assertIn("\nPassed: 0 errors", text)

    def test_every_bad_setting_is_listed_with_the_good_values(self) -> None:
        report = self.report(status=1, RINGFENCE_ALGO='"\udcff', RINGFENCE_TOPOLOGY="/absent.xml")
        errors = [f for f in report["findings"] if f["status"] == "error"]
        self.assertEqual([f["check"] for f in errors], ["settings", "settings"])
        self.assertIn("ring, tree or direct", errors[0]["remedy"])
        self.assertIn("/absent.xml", errors[1]["summary"])

    def test_a_setting_is_shown_as_it_was_spelt(self) -> None:
        shown = self.output("doctor", status=1, NCCL_IB_TC="high")
        self.assertRegex(shown, r"\* NCCL_IB_TC +high")
        self.assertIn('NCCL_IB_TC is "high"', shown)

    def test_it_reads_nccls_file_and_lists_what_is_ignored(self) -> None:
        conf = self.scratch("NCCL_PROTO=LL\r\nNCCL_ALGO=fast\r\nNCCL_MAX_CTAS=8\r\noops")
        shown = self.output(
            "doctor", RINGFENCE_BACKEND="host", NCCL_CONF_FILE=str(conf), RCCL_X="1"
        )
        self.assertRegex(shown, r"ignored: .*NCCL_PROTO, .*RCCL_X\n")
        self.assertNotIn("NCCL_MAX_CTAS", shown)
        self.assertIn('NCCL_ALGO is "fast"', shown)
        self.assertIn("no NAME=value on line 4", shown)

    def test_a_misspelt_setting_fails_only_when_strict(self) -> None:
        settings = {"RINGFENCE_BACKEND": "host", "RINGFENCE_TIMOUT": "5"}
        self.assertIn(
            "RINGFENCE_TIMOUT is not a setting", self.output("doctor", status=0, **settings)
        )
        self.report("--strict", status=1, **settings)

    def test_a_communicator_that_cannot_be_made_is_an_error(self) -> None:
        settings = {"RINGFENCE_NODE_SIZES": "1", "UCX_NET_DEVICES": "absent0"}
        last = self.report(status=1, RINGFENCE_BACKEND="host", **settings)["findings"][-1]
        self.assertEqual((last["check"], last["status"]), ("communicator", "error"))
        self.assertIn("Creating a communicator failed: ", last["summary"])

    def test_it_fails_where_a_gpu_is_demanded_and_none_is_visible(self) -> None:
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
        report = self.report(status=1, RINGFENCE_BACKEND="gpu", **hidden)
        self.assertIn(("gpu", "error"), [(f["check"], f["status"]) for f in report["findings"]])


if __name__ == "__main__":
    unittest.main()
