"""`ringfence run`: run_test.py PROGRAM FRAMEWORK BUNDLED."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, FRAMEWORK, BUNDLED = sys.argv[1:4]
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "verify_asan_link_order=0"}


def run(*command: str, program: str = PROGRAM, **more: str) -> tuple[int, str]:
    ran = subprocess.run(
        [program, "run", *command],
        env=ENVIRONMENT | more,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    return ran.returncode, ran.stdout + ran.stderr


class Run(unittest.TestCase):
    def test_a_program_and_its_children_get_the_drop_in(self) -> None:
        self.assertEqual(run(FRAMEWORK, BUNDLED), (0, "drop-in\n"))
        self.assertEqual(run("sh", "-c", '"$@"; exit 7', "-", FRAMEWORK, BUNDLED), (7, "drop-in\n"))

    def test_it_goes_before_other_preloads_and_keeps_them(self) -> None:
        self.assertEqual(run(FRAMEWORK, BUNDLED, LD_PRELOAD=BUNDLED), (0, "drop-in\n"))
        self.assertIn(BUNDLED, run("printenv", "LD_PRELOAD", LD_PRELOAD=BUNDLED)[1])

    def test_jax_gets_the_flags_that_it_knows_and_the_user_has_not_set(self) -> None:
        known = "--xla_gpu_allow_ragged_all_to_all_nccl_send_recv_fallback"
        program = (
            "import os, jax_plugins.ringfence_drop_in as plugin; plugin.initialize();"
            "print(os.environ['XLA_FLAGS'])"
        )
        with tempfile.TemporaryDirectory() as folder:
            # As XLA does, it ends the process on any other flag.
            Path(folder, "jaxlib.py").write_text(
                f"import os; os._exit(os.environ['XLA_FLAGS'] != '{known}=true')"
            )
            for given, wanted in [
                ("", f"{known}=true"),
                ("--own=1", f"--own=1 {known}=true"),
                (f"{known}=false", f"{known}=false"),
                ("/flags.txt", "/flags.txt"),
            ]:
                ran = run(sys.executable, "-Bc", program, PYTHONPATH=folder, XLA_FLAGS=given)
                self.assertEqual(ran, (0, f"{wanted}\n"))

    def test_the_commands_words_are_left_alone(self) -> None:
        words = ("--help", "--version", "", "a b", "--", "topo")
        for start in ((), ("--",)):
            self.assertEqual(run(*start, "printf", "%s|", *words), (0, "|".join(words) + "|"))

    def test_what_cannot_run_is_named(self) -> None:
        for command, status, words in [
            ((), 2, "name a command"),
            (("--help",), 0, "COMMAND"),
            (("no-such-program",), 127, "no-such-program"),
            (("/dev/null",), 126, "Permission denied"),
        ]:
            with self.subTest(command):
                self.assertEqual(run(*command)[0], status)
                self.assertIn(words, run(*command)[1])

    def test_a_drop_in_that_the_loader_would_skip_is_refused(self) -> None:
        with tempfile.TemporaryDirectory(suffix=" two words") as folder:
            Path(folder, "bin").mkdir()
            program = shutil.copy(PROGRAM, f"{folder}/bin")
            self.assertRegex(str(run("true", program=program)), r"^\(1, .*is missing")
            shutil.copytree(Path(PROGRAM).parents[1] / "lib/ringfence", f"{folder}/lib/ringfence")
            self.assertRegex(str(run("true", program=program)), r"^\(1, .*a space or a colon")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
