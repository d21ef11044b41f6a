"""Inspects the library's AMD code objects: check_isa.py BUILD.json, which CMake writes."""

import dataclasses
import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path

import rules
from code_objects import Kernel, read_kernels

SOURCE = Path(__file__).resolve().parents[2] / "src"
BUILD = {key: value.split(";") for key, value in json.loads(Path(sys.argv[1]).read_text()).items()}
TOOLS = Path(BUILD["compiler"][0]).resolve().parent
TARGETS = [target.split(":")[0] for target in BUILD["targets"]]
# The newest data-centre GPU among them, whose scopes all differ.
NEWEST = max(TARGETS, key=lambda name: (name.startswith("gfx9"), name))
HAS_LINES = "-gline-tables-only" in BUILD["flags"]
FLAG_RULES = (rules.flag_scope, rules.flag_order, rules.write_back_order, rules.flush_order)

needs_lines = unittest.skipUnless(HAS_LINES, "configure with -DRINGFENCE_KERNEL_LINES=ON")


def setUpModule() -> None:
    for tool in ("llvm-objdump", "llvm-readelf", "llvm-symbolizer"):
        if not (TOOLS / tool).exists():
            raise unittest.SkipTest(f"needs {TOOLS / tool}")


@functools.cache
def built_kernels() -> list[Kernel]:
    return [kernel for path in BUILD["objects"] for kernel in read_kernels(TOOLS, Path(path))]


def largest_kernel_of_each_target() -> list[Kernel]:
    return list({k.target: k for k in sorted(built_kernels(), key=lambda k: len(k.code))}.values())


def compile_kernels(
    source: Path, *flags: str, target: str = NEWEST, standard: str = "c++20"
) -> list[Kernel]:
    output = source.with_suffix(".o")
    command = [
        *BUILD["compiler"],
        *flags,
        *BUILD["flags"],
        f"-std={standard}",
        "-w",
        f"--offload-arch={target}",
    ]
    subprocess.run([*command, "--cuda-device-only", "-c", source, "-o", output], check=True)
    return list(read_kernels(TOOLS, output))


class Library(unittest.TestCase):
    def assert_keeps(self, rule: Callable[[Kernel], Iterator[str]]) -> None:
        faults = [fault for kernel in built_kernels() for fault in rule(kernel)]
        if faults:
            self.fail("\n".join([f"{len(faults)} faults", *faults[:40]]))

    def test_every_kernel_has_code_for_every_target(self) -> None:
        names = {kernel.name for kernel in built_kernels()}
        self.assertTrue(names)
        self.assertEqual(
            {(kernel.name, kernel.target) for kernel in built_kernels()},
            {(name, target) for name in names for target in TARGETS},
        )

    def test_no_scratch_spill_to_memory_call_or_hostcall(self) -> None:
        self.assert_keeps(rules.memory_use)

    def test_blocks_have_the_threads_that_the_host_launches(self) -> None:
        for kernel in built_kernels():
            if re.search("ringfence_.*(batch|packets|slots|send_recv)", kernel.name):
                threads = 512 if kernel.target in ("gfx90a", "gfx942", "gfx950") else 256
                self.assertEqual(kernel.number("max_flat_workgroup_size"), threads, kernel.name)
            if "all_reduce_rms_norm" in kernel.name:
                self.assertEqual(kernel.number("max_flat_workgroup_size"), 512, kernel.name)

    @needs_lines
    def test_copy_loops_move_16_bytes(self) -> None:
        self.assert_keeps(rules.access_width)
        found = {
            (kernel.target, loop, kind)
            for kernel in built_kernels()
            for access in rules.copy_accesses(kernel)
            for loop in rules.COPY_LOOPS
            for kind in ("load", "store")
            if access.within(loop) and access.within(kind)
        }
        self.assertEqual(len(found), len(set(TARGETS)) * len(rules.COPY_LOOPS) * 2, found)

    @needs_lines
    def test_flags_are_accessed_at_system_scope(self) -> None:
        self.assert_keeps(rules.flag_scope)

    @needs_lines
    def test_flags_have_their_fences(self) -> None:
        self.assert_keeps(rules.flag_order)

    @needs_lines
    def test_flags_wait_for_write_backs(self) -> None:
        self.assert_keeps(rules.write_back_order)

    @needs_lines
    def test_flags_wait_for_the_hdp_flush(self) -> None:
        self.assert_keeps(rules.flush_order)


class Compiling(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ringfence-isa-"))
        self.addCleanup(shutil.rmtree, self.folder)


@needs_lines
class OtherTargets(Compiling):
    """All kernels share their flags and fences, so the smallest stands in for them."""

    def can_build(self, target: str) -> bool:
        empty = self.folder / "empty.hip"
        empty.touch()
        command = [*BUILD["compiler"], *BUILD["flags"], f"--offload-arch={target}", "-###", empty]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def test_flags_keep_the_rules_on_the_targets_that_the_build_lacks(self) -> None:
        others = [t for t in BUILD["amd_targets"] if t not in TARGETS and self.can_build(t)]
        if not others:
            self.skipTest("the build has every target that the toolchain allows")
        source = Path(shutil.copy(SOURCE / "executor/gpu/send_recv_kernel.hip", self.folder))
        for target in others:
            with self.subTest(target=target):
                found = compile_kernels(source, target=target)
                self.assertTrue(any(rules.releases(k) and rules.hdp_flushes(k) for k in found))
                self.assertEqual(
                    [fault for k in found for rule in FLAG_RULES for fault in rule(k)], []
                )


@needs_lines
class DeviceApi(Compiling):
    def test_a_users_kernel_in_cxx17_keeps_the_rules(self) -> None:
        for name in ("user_kernel.hpp", "user_kernel.hip"):
            source = Path(shutil.copy(SOURCE.parent / "tests/stages" / name, self.folder))
        for target in TARGETS:
            with self.subTest(target=target):
                (kernel,) = compile_kernels(source, target=target, standard="c++17")
                self.assertTrue(rules.releases(kernel) and rules.acquires(kernel))
                checks = (rules.memory_use, *FLAG_RULES)
                self.assertEqual([fault for rule in checks for fault in rule(kernel)], [])


@needs_lines
class Rules(Compiling):
    """The rules must notice what they are there for."""

    def test_every_fence_is_missed_when_struck_from_the_machine_code(self) -> None:
        for kernel in largest_kernel_of_each_target():
            lines = {fence.frames[1] for fence in rules.releases(kernel) + rules.acquires(kernel)}
            self.assertTrue(lines)
            for line in lines:
                with self.subTest(target=kernel.target, fence=line):
                    rest = [access for access in kernel.accesses if line not in access.frames[1:2]]
                    faults = rules.flag_order(dataclasses.replace(kernel, accesses=rest))
                    self.assertIn(line.function, next(faults, ""))

    def test_the_wait_for_a_write_back_is_missed_when_struck_from_the_machine_code(self) -> None:
        for kernel in largest_kernel_of_each_target():
            if not rules.scope_of(kernel).release.startswith(tuple(rules.WRITE_BACK_WAITS)):
                continue
            with self.subTest(target=kernel.target):
                waits = rules.waits_for(kernel, rules.write_backs(kernel)[0])
                code = kernel.code | dict.fromkeys(waits, "s_nop 0")
                faults = rules.write_back_order(dataclasses.replace(kernel, code=code))
                self.assertIn("can overtake a write-back", next(faults, ""))

    def test_the_wait_for_the_hdp_flush_is_missed_when_struck_from_the_machine_code(self) -> None:
        for kernel in largest_kernel_of_each_target():
            with self.subTest(target=kernel.target):
                code = kernel.code | dict.fromkeys(rules.store_waits(kernel), "s_nop 0")
                faults = rules.flush_order(dataclasses.replace(kernel, code=code))
                self.assertIn("can overtake the HDP flush", next(faults, ""))

    def test_a_fence_is_missed_when_removed_from_the_source(self) -> None:
        copy = Path(shutil.copytree(SOURCE / "executor/gpu", self.folder / "executor/gpu"))
        header = copy / "tasks.hpp"
        text, removed = re.subn(r"\bfence_system\(\);", "", header.read_text(), count=1)
        self.assertEqual(removed, 1)
        header.write_text(text)
        common, rare = compile_kernels(copy / "slot_kernel.hip", f"-I{self.folder}")
        for kernel in (common, rare):
            self.assertIn("without its system release", "".join(rules.flag_order(kernel)))

    def test_each_flaw_of_a_flawed_kernel_is_found(self) -> None:
        source = Path(shutil.copy(Path(__file__).with_name("flawed.hip"), self.folder))
        (kernel,) = compile_kernels(source)
        for rule, flaw in (
            (rules.memory_use, "uses scratch"),
            (rules.memory_use, "private_segment_fixed_size"),
            (rules.memory_use, "calls a function"),
            (rules.memory_use, "uses hostcall"),
            (rules.access_width, "less than 16 bytes"),
            (rules.flag_scope, "isn't accessed at system scope"),
            (rules.flag_order, "without its system release"),
            (rules.flag_order, "no system acquire"),
        ):
            with self.subTest(flaw=flaw):
                self.assertIn(flaw, "".join(rule(kernel)))


if __name__ == "__main__":
    outcome = unittest.main(argv=sys.argv[:1] + sys.argv[2:], exit=False, verbosity=2).result
    sys.exit(1 if not outcome.wasSuccessful() else 77 if outcome.skipped else 0)
