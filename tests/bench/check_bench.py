"""Uses ringfence-bench as a user does, on host ranks.

usage: check_bench.py BENCH FAULTY_PEER DROP_IN MPIRUN
DROP_IN and MPIRUN are "-" where the build has none. Further arguments go to unittest.
"""

import csv
import io
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

BENCH, FAULTY_PEER, DROP_IN, MPIRUN = sys.argv[1:5]
QUICK = ["-n", "2", "--repeats", "1"]
ENVIRONMENT = {
    **{key: value for key, value in os.environ.items() if not key.startswith("RINGFENCE_")},
    "RINGFENCE_BACKEND": "host",
    "RINGFENCE_SOCKET_IFNAME": "lo",
    "RINGFENCE_TIMEOUT": "30",
}
COLLECTIVES = (
    "all_reduce broadcast reduce all_gather reduce_scatter "
    "alltoall alltoallv gather scatter sendrecv"
)
Ran = subprocess.CompletedProcess[str]


def run(flags: str, *more: str, launcher: tuple[str, ...] = (), **variables: str) -> Ran:
    command = [*launcher, BENCH, *QUICK, *flags.split(), *more]
    return subprocess.run(
        command,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def column(report: dict[str, Any], key: str) -> list[Any]:
    return [row[key] for row in report["rows"]]


def state_and_parent(process: Path) -> list[str]:
    try:
        return (process / "stat").read_text().rsplit(")", 1)[1].split()[:2]
    except (OSError, IndexError):
        return ["Z", ""]


def alive(process: Path) -> bool:
    return state_and_parent(process)[0] != "Z"


def children_of(parent: int) -> list[Path]:
    return [p for p in Path("/proc").glob("[0-9]*") if state_and_parent(p)[1] == str(parent)]


class Case(unittest.TestCase):
    def report(self, flags: str, *more: str, status: int = 0, **options: Any) -> dict[str, Any]:
        ran = run(flags, *more, "--format", "json", **options)
        self.assertEqual(ran.returncode, status, ran.stderr)
        report: dict[str, Any] = json.loads(ran.stdout)
        return report

    def assert_all_right(self, report: dict[str, Any], *keys: str) -> None:
        for key in keys:
            self.assertEqual(set(column(report, key)), {0})


class Flags(Case):
    def test_two_nodes_on_the_devices_that_ucxs_own_variable_names(self) -> None:
        ran = run("--ranks 2 --sizes 8", RINGFENCE_NODE_SIZES="1", UCX_NET_DEVICES="lo")
        if "has no UCX" in ran.stderr:
            self.skipTest("this build has no UCX")
        self.assertEqual(ran.returncode, 0, ran.stderr)

    def test_sizes_step_by_a_factor_an_increment_or_a_list(self) -> None:
        for flags, sizes in [
            ("-b 8 -e 1K -f 4", [8, 32, 128, 512]),
            ("--minbytes 1k --maxbytes 2KiB --stepbytes 512", [1024, 1536, 2048]),
            ("-e 20", [8, 16]),
            ("--sizes 1,7,6,1.5K", [4, 1536]),
            ("all_gather --sizes 8,12,100,200", [12, 96, 192]),
        ]:
            with self.subTest(flags):
                self.assertEqual(column(self.report(f"--ranks 3 {flags}"), "size"), sizes)

    def test_every_collective_is_right_in_and_out_of_place(self) -> None:
        report = self.report("all --ranks 3 --sizes 12,70K --place all -r 1")
        self.assertEqual(set(column(report, "collective")), {*COLLECTIVES.split(), "barrier"})
        self.assertEqual(column(report, "place").count("in"), 14)
        self.assert_all_right(report, "wrong")

    def test_every_type_operator_and_algorithm_is_right(self) -> None:
        report = self.report("--ranks 3 --sizes 1000 -d all -o all --algorithm ring,tree,direct")
        self.assertEqual(len(report["rows"]), 12 * 5 * 3)
        for row in report["rows"]:
            narrow = row["type"] in ("float16", "float8e4m3", "float8e5m2") and row["op"] == "avg"
            self.assertEqual(row["algorithm"], "direct" if narrow else row["asked_algorithm"], row)
        self.assert_all_right(report, "wrong")

    def test_nccl_tests_names_and_every_root_are_taken(self) -> None:
        report = self.report("Broadcast --ranks 2 --sizes 8 -d half,float,f8e4m3 -r all")
        self.assertEqual(column(report, "type")[::2], ["float16", "float32", "float8e4m3"])
        self.assertEqual(column(report, "root"), [0, 1] * 3)

    def test_a_process_drives_several_ranks(self) -> None:
        for flags, ranks, processes in [
            ("-g 3 -R 1", 3, 1),
            ("-g 2 --ranks 4 -R 2", 4, 2),
            ("-t 2 -g 2 -z 2", 4, 1),
            ("-t 3 --ranks 6 -z 1", 6, 2),
        ]:
            with self.subTest(flags):
                report = self.report(f"all --sizes 64K {flags}")
                self.assertEqual((report["ranks"], report["processes"]), (ranks, processes))
                self.assert_all_right(report, "wrong")

    def test_calls_are_bounded_by_time_unless_that_is_off(self) -> None:
        flags = "--ranks 1 --sizes 4M -n 100000 --repeat-ms 1"
        self.assertLess(column(self.report(flags), "calls")[0], 100000)
        self.assertEqual(column(self.report("--ranks 1 -e 8 -n 77 --repeat-ms 0"), "calls"), [77])

    def test_unchecked_results_are_not_called_right(self) -> None:
        report = self.report("--ranks 1 -e 8 -c 0")
        self.assertEqual((report["wrong"], column(report, "wrong")), (None, [None]))

    def test_bad_usage_names_the_cause(self) -> None:
        for flags, words in [
            ("--nonsense", "--nonsense"),
            ("all_reduced", "use all_reduce, broadcast"),
            ("reduce gather", "gather"),
            ("-d float32,", '-d is ""'),
            ("-o mean", "use sum, prod, max, min or avg"),
            ("--algorithm star", "use auto, ring, tree or direct"),
            ("--format xml", "use table, csv or json"),
            ("--backend tpu", "use auto, gpu or host"),
            ("-b 0", "from 1 to 1T"),
            ("-b 8X", '-b is "8X"'),
            ("-e nan", '-e is "nan"'),
            ("-e 99999999999999999999999", "from 1 to 1T"),
            ("-b 2K -e 1K", "more than -e"),
            ("-e 1G -i 1", "more than 10000 sizes"),
            ("-f 2 -i 8", "excludes"),
            ("-f 1", '-f is "1"'),
            ("-n 0", "from 1 to 1000000"),
            ("-w 4294967297", "from 0 to 1000000"),
            ("-R 3", "from 0 to 2"),
            ("--ranks 65", "at most 64"),
            ("--ranks 3 -g 2", "a multiple of -g"),
            ("-t 9 -g 9", "at most 64"),
            ("-t 2 --sizes 1T", "this machine has"),
            ("-t 2 --against mpi", "leave out -t"),
            ("-z 1 -G 2", "leave one out"),
            ("reduce --ranks 2 -r 2", "from 0 to 1"),
            ("alltoall --place in", "works in place"),
            ("all_gather --ranks 3 -e 8", "one element"),
            ("-G 2", "on the host"),
            ("--sizes 1T", "this machine has"),
            ("--against mpi", "mpirun"),
            ("--against /no/such.so", "/no/such.so"),
            ("--against libm.so.6", "has no ncclGetVersion"),
            ("--against libm.so.6 barrier", "no barrier"),
        ]:
            with self.subTest(flags):
                ran = run(flags)
                self.assertEqual((ran.returncode, ran.stdout), (2, ""))
                self.assertIn(words, ran.stderr)
                self.assertEqual(ran.stderr.count("ringfence-bench: "), 1)

    def test_a_bad_setting_names_the_variable(self) -> None:
        ran = run("", RINGFENCE_ALGO="star")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("RINGFENCE_ALGO", ran.stderr)


class Suite(Case):
    def test_every_kind_is_right_on_an_odd_number_of_ranks(self) -> None:
        report = self.report("--suite 5 -e 1M --ranks 3")
        self.assertEqual(report["suite"], 5)
        self.assert_all_right(report, "wrong")
        kinds = {"unaligned", "odd counts", "operators", "groups", "sends"}
        self.assertEqual(set(column(report, "kind")), kinds)
        self.assertLessEqual(max(column(report, "size")), 2**20)
        for row in report["rows"]:
            self.assertEqual(row["group"] > 1, row["kind"] == "groups", row)
            if row["kind"] == "odd counts":
                self.assertEqual(row["count"] % 2, 1, row)

    def test_the_seed_alone_decides_the_calls(self) -> None:
        first, again, other = (
            column(self.report(f"--suite {seed} -e 64K --ranks 2"), "size") for seed in (1, 1, 2)
        )
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_it_is_right_through_the_drop_in(self) -> None:
        if DROP_IN == "-":
            self.skipTest("this build has no drop-in")
        report = self.report("--suite 6 -e 256K --ranks 2 --against", DROP_IN)
        self.assert_all_right(report, "wrong", "peer_wrong")
        self.assertEqual(len(report["ratios"]), 6)  # each kind, and all together

    def test_flags_that_it_would_ignore_are_refused(self) -> None:
        for flags, cause in [
            ("--suite x", "--suite"),
            ("--suite 1 -d int8", "excludes"),
            ("--suite 1 -e 1K", "at least 64K"),
            ("--suite 1 --against mpi", "MPI lacks"),
        ]:
            ran = run(flags)
            self.assertEqual(ran.returncode, 2, flags)
            self.assertIn(cause, ran.stderr)


class Workloads(Case):
    def test_each_checks_its_first_way_in_every_case(self) -> None:
        for flags, checked in [
            ("all_reduce_rms_norm --hidden 40,129 --rows 1,7", 4),
            ("all_reduce_quantized --sizes 2,1000 -d fp16", 6),
            ("put --sizes 8,1000", 4),
            ("experts --hidden 24 --tokens 5 --experts 7 --top-k 3", 2),
        ]:
            with self.subTest(flags):
                report = self.report(f"--ranks 3 {flags}")
                self.assertEqual(report["workload"], flags.split()[0])
                self.assertEqual(
                    [n for n in column(report, "wrong") if n is not None], [0] * checked
                )

    def test_what_cannot_run_is_bad_usage(self) -> None:
        for flags in ("device_all_reduce", "experts --experts 2 --top-k 3", "put,all_reduce"):
            with self.subTest(flags):
                self.assertEqual(run(f"--ranks 2 {flags}").returncode, 2)


class Formats(Case):
    def test_the_table_has_a_header_and_nothing_but_comments_and_rows(self) -> None:
        ran = run("--ranks 2 -e 32", RINGFENCE_NOTE="two\nlines")
        self.assertEqual(ran.returncode, 0, ran.stderr)
        self.assertIn("host backend: 2 ranks in 2 processes", ran.stdout)
        self.assertRegex(ran.stdout, "size +count +algo +time +spread +algbw +busbw +floor +wrong")
        rows = [line.split() for line in ran.stdout.splitlines() if not line.startswith("#")]
        self.assertEqual(
            [(r[0], r[1], r[-1]) for r in rows],
            [("8", "2", "0"), ("16", "4", "0"), ("32", "8", "0")],
        )

    def test_csv_has_the_fields_of_json_and_nothing_else(self) -> None:
        ran = run("reduce --ranks 2 -e 16 --format csv")
        rows = list(csv.DictReader(io.StringIO(ran.stdout)))
        self.assertEqual([(row["size"], row["ratio"]) for row in rows], [("8", ""), ("16", "")])
        self.assertEqual(list(rows[0]), list(self.report("--ranks 1 -e 8")["rows"][0]))
        self.assertIn("host backend", ran.stderr)

    def test_text_stays_text_in_json(self) -> None:
        report = self.report("--ranks 1 -e 8", RINGFENCE_NOTE='"a"\n\\\udcff')
        self.assertEqual(report["environment"]["RINGFENCE_NOTE"], '"a"\n\\\ufffd')

    def test_bandwidths_and_the_floor_follow_from_time_and_size(self) -> None:
        # On 4 ranks: bus bandwidth over algorithm bandwidth, and the floor's bytes over the size.
        factors = {
            "all_reduce": (1.5, 8),
            "broadcast": (1, 5),
            "reduce": (1, 5),
            "all_gather": (0.75, 5),
            "reduce_scatter": (0.75, 5),
            "alltoall": (0.75, 8),
            "gather": (0.75, 2),
            "sendrecv": (1, 8),
        }
        report = self.report(f"{','.join(factors)} --ranks 4 --sizes 4K --repeats 3")
        self.assertEqual(column(report, "collective"), list(factors))
        for row, (bus, floor) in zip(report["rows"], factors.values(), strict=True):
            self.assertAlmostEqual(row["algbw"] * row["time_us"], 4.096, places=3)
            self.assertAlmostEqual(row["busbw"] / row["algbw"], bus, places=3)
            self.assertAlmostEqual(row["floor_us"] * report["copy_bw"] / 4.096, floor, places=3)
            self.assertTrue(row["min_us"] <= row["time_us"] <= row["max_us"])

    def test_an_output_that_cannot_be_written_is_a_failure(self) -> None:
        with open("/dev/full", "w") as full:
            ran = subprocess.run(
                [BENCH, "-e", "8"], env=ENVIRONMENT, stdout=full, stderr=subprocess.PIPE, timeout=60
            )
        self.assertEqual(ran.returncode, 1)
        self.assertIn(b"writing the results", ran.stderr)


class Faults(Case):
    FLAGS = "--ranks 3 --sizes 8,1K --against"

    def test_a_wrong_element_on_one_rank_is_counted_and_fails_the_run(self) -> None:
        for fault, wrong in [("last_bit", 1), ("unwritten", 256)]:
            with self.subTest(fault):
                report = self.report(f"-c 2 {self.FLAGS}", FAULTY_PEER, status=3, FAULT=fault)
                self.assertEqual(column(report, "peer_wrong"), [0, 2 * wrong])
                self.assertEqual((report["wrong"], report["peer_wrong"]), (0, 2 * wrong))

    def test_a_failed_rank_ends_the_run_with_its_cause(self) -> None:
        for fault, words in [
            ("error", "all_reduce failed"),
            ("crash", "process 2 was killed by signal 9"),
            ("exit", "process 2 ended"),
        ]:
            with self.subTest(fault):
                ran = run(f"--format json {self.FLAGS}", FAULTY_PEER, FAULT=fault)
                self.assertEqual(ran.returncode, 1)
                self.assertIn(words, ran.stderr)
                self.assertNotRegex(ran.stderr, "process [01] was killed")
                report = json.loads(ran.stdout)
                self.assertEqual(column(report, "size"), [8])
                self.assertTrue(report["error"])

    def test_no_rank_outlives_the_program(self) -> None:
        command = [BENCH, "--ranks", "2", "-b", "8", "-e", "70K", "-i", "8", "-n", "1000"]
        for number, status in [(signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
            with (
                self.subTest(number),
                subprocess.Popen(
                    command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
                ) as program,
            ):
                assert program.stdout is not None
                program.stdout.readline()
                ranks = children_of(program.pid)
                program.send_signal(number)
                errors = program.communicate(timeout=60)[1]
                self.assertEqual((len(ranks), program.returncode), (2, status))
                self.assertNotIn(b"was killed", errors)
                deadline = time.monotonic() + 30
                while any(map(alive, ranks)) and time.monotonic() < deadline:
                    time.sleep(0.01)
                self.assertFalse(any(map(alive, ranks)))


class Peers(Case):
    def test_sends_and_receives_stand_in_for_what_a_peer_lacks(self) -> None:
        flags = "alltoall,alltoallv,gather,scatter --ranks 3 --sizes 1K -r 2 --place all --against"
        report = self.report(flags, FAULTY_PEER)
        self.assertTrue(report["peer"].endswith(" 2.12.3"))
        self.assert_all_right(report, "wrong", "peer_wrong")

    def test_the_summary_is_that_of_the_rows(self) -> None:
        report = self.report("--ranks 2 -e 64 -d fp32,bf16 --creation 2 --against", FAULTY_PEER)
        ratios = column(report, "ratio")
        for row in report["rows"]:
            self.assertAlmostEqual(row["ratio"] * row["time_us"] / row["peer_time_us"], 1, places=4)
        for summary, part in zip(report["ratios"], [ratios[:4], ratios[4:], ratios], strict=True):
            mean = math.prod(part) ** (1 / len(part))
            self.assertAlmostEqual(summary["geometric_mean"] / mean, 1, places=4)
            self.assertEqual(summary["worst"], min(part))
        for cost in (report["creation"], report["peer_creation"]):
            self.assertGreater(cost["time_us"], 0)
            self.assertIsNone(cost["device_bytes"])


@unittest.skipIf(DROP_IN == "-", "this build has no drop-in")
class DropIn(Case):
    def test_it_is_right_with_each_kind_of_buffer(self) -> None:
        for registration in "012":
            with self.subTest(registration):
                flags = f"{COLLECTIVES.replace(' ', ',')} --ranks 2 --sizes 16K -R {registration}"
                self.assert_all_right(
                    self.report(flags, "--against", DROP_IN), "wrong", "peer_wrong"
                )


@unittest.skipIf(MPIRUN == "-", "this build has no MPI")
class Mpi(Case):
    LAUNCHER = (MPIRUN, "-np", "3")
    VARIABLES: dict[str, Any] = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "ASAN_OPTIONS": "detect_leaks=0",  # MPI's own
    }

    def test_every_collective_is_right_beside_mpi(self) -> None:
        flags = "all --sizes 24,40K -d float32,int64 -o sum,max -r 1 --place all --against mpi"
        report = self.report(flags, launcher=self.LAUNCHER, **self.VARIABLES)
        self.assertEqual((report["ranks"], report["processes"]), (3, 3))
        self.assertIn("MPI", report["peer"])
        self.assert_all_right(report, "wrong", "peer_wrong")

    def test_what_mpi_cannot_do_is_refused(self) -> None:
        ran = run("-d bf16 --against mpi", launcher=self.LAUNCHER, **self.VARIABLES)
        self.assertEqual(ran.returncode, 2)
        self.assertIn("MPI cannot reduce bfloat16", ran.stderr)

    def test_a_wrong_result_fails_the_job(self) -> None:
        variables = self.VARIABLES | {"FAULT": "last_bit"}
        ran = run("--sizes 1K --against", FAULTY_PEER, launcher=self.LAUNCHER, **variables)
        self.assertEqual(ran.returncode, 3)
        self.assertIn("1 (FAILED)", ran.stdout)

    def test_only_a_launcher_makes_the_program_need_its_module(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            command = [shutil.copy(BENCH, folder), "--ranks", "1", "-e", "8"]
            alone = subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=60)
            launched = subprocess.run(
                command, env=ENVIRONMENT | {"PMI_SIZE": "1"}, capture_output=True, timeout=60
            )
        self.assertEqual((alone.returncode, launched.returncode), (0, 1))
        self.assertIn(b"MPI support doesn't load", launched.stderr)


if __name__ == "__main__":
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[5:]], exit=False).result
    sys.exit(1 if not outcome.wasSuccessful() else 77 if outcome.skipped else 0)
