"""Uses Ringfence from outside the checkout: check_package.py BUILD CMAKE CPACK [TEST...]."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD, CMAKE, CPACK = sys.argv[1:4]


def run(*command: str | Path, **environment: str) -> str:
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )
    if result.returncode != 0:
        line = shlex.join(map(str, command))
        raise AssertionError(f"{line} gave {result.returncode}\n{result.stdout}{result.stderr}")
    return result.stdout


class Outside(unittest.TestCase):
    """Gives each test a folder of its own with a copy of the consumer."""

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ringfence-package-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.consumer = Path(shutil.copytree(HERE / "consumer", self.folder / "consumer"))

    def need(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"needs {program}")

    def pack(self, generator: str, pattern: str) -> Path:
        run(CPACK, "--config", f"{BUILD}/CPackConfig.cmake", "-G", generator, "-B", self.folder)
        (package,) = self.folder.glob(pattern)
        return package

    def unpack_archive(self) -> Path:
        prefix = self.folder / "prefix"
        prefix.mkdir()
        run("tar", "-xf", self.pack("TGZ", "*.tar.gz"), "-C", prefix, "--strip-components=1")
        return prefix

    def assert_sums_are_right(self, program: Path, **environment: str) -> None:
        self.assertEqual(run(program, **environment), "0 wrong\n")

    def build_with_cmake(self, *options: str) -> Path:
        build = self.folder / "build"
        run(CMAKE, "-S", self.consumer, "-B", build, *options)
        run(CMAKE, "--build", build, "--parallel", str(len(os.sched_getaffinity(0))))
        for program in ("with_shared", "with_static", "with_framework"):
            self.assert_sums_are_right(build / program)
        self.assertIn("libringfence.so.0", run("ldd", build / "with_shared"))
        self.assertNotIn("libringfence", run("ldd", build / "with_framework"))
        return build

    def assert_installation_works(self, prefix: Path) -> None:
        bench = (prefix / "bin/ringfence-bench", "--backend", "host", "--ranks", "2")
        self.assertIn("busbw", run(*bench, "-b", "8", "-e", "64", "-n", "2", "-w", "1"))
        self.assertIn("doctor", run(prefix / "bin/ringfence", "--help"))
        (drop_in,) = prefix.glob("lib*/**/ringfence/compat/lib[nr]ccl.so.[12]")
        preload = run(prefix / "bin/ringfence", "run", "printenv", "LD_PRELOAD")
        self.assertEqual(preload, f"{drop_in.resolve()}\n")
        self.assertTrue((prefix / "include/ringfence/compat/rccl/rccl.h").exists())
        self.assertIn("busbw", run(*bench, "-e", "8", "--against", drop_in))
        if "nccl" in drop_in.name:  # a HIP build's loads the library at its first call
            self.assertIn(f"libringfence.so.0 => {prefix}/", run("ldd", drop_in))


class Package(Outside):
    def test_ArchiveServesCMake(self) -> None:
        prefix = self.unpack_archive()
        self.build_with_cmake(f"-DCMAKE_PREFIX_PATH={prefix}")
        self.assert_installation_works(prefix)
        for description in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
            for tree in (BUILD, ROOT):
                self.assertNotIn(f"{tree}/", description.read_text(), description)

    def test_ArchiveServesPkgConfig(self) -> None:
        self.need("pkg-config", "cc")
        (description,) = self.unpack_archive().rglob("ringfence.pc")
        libraries = description.parents[1]
        program = self.folder / "program"

        def build(*options: str) -> None:
            flags = shlex.split(run("pkg-config", "--cflags", "--libs", *options, description))
            run("cc", "-std=c99", *self.consumer.glob("*.c"), *flags, "-o", program)

        build()
        self.assert_sums_are_right(program, LD_LIBRARY_PATH=str(libraries))
        for shared in libraries.glob("libringfence.so*"):
            shared.unlink()
        build("--static")
        self.assert_sums_are_right(program)

    def test_DebNamesItsDependenciesAndWorks(self) -> None:
        self.need("dpkg-deb", "dpkg-shlibdeps", "file")
        package = self.pack("DEB", "*.deb")
        self.assertIn("libstdc++", run("dpkg-deb", "--field", package, "Depends"))
        run("dpkg-deb", "--extract", package, self.folder / "root")
        self.assert_installation_works(self.folder / "root/usr")

    def test_FetchContentGivesTheLibrariesAlone(self) -> None:
        self.need("git")
        # A repository of its own holds the files as they are now, committed or not.
        repository = self.folder / "repository"
        for name in ("cmake", "include", "src", "tests", "tools"):
            shutil.copytree(ROOT / name, repository / name)
        shutil.copy(ROOT / "CMakeLists.txt", repository)
        git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@invalid")
        for step in ("init -b main", "add .", "commit --no-gpg-sign --no-verify -m all"):
            run(*git, *step.split())

        build = self.build_with_cmake(
            f"-DGIT_URL={repository.as_uri()}",
            "-DRINGFENCE_GPU=none",
            "-DRINGFENCE_UCX=OFF",
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            "-DCMAKE_UNITY_BUILD=ON",
        )
        commands = json.loads((build / "compile_commands.json").read_text())
        for entry in commands:
            if "/_deps/" in entry["file"]:
                self.assertIn("/ringfence-build/src/", entry["command"] + entry["directory"] + "/")
            else:
                self.assertNotRegex(
                    entry["command"], "-fvisibility|-ffp-contract|-Wshadow|-O|-DRF_"
                )
        self.assertEqual(list(build.glob("_deps/ringfence-build/**/tests")), [])
        run(CMAKE, "--install", build, "--prefix", self.folder / "prefix")
        self.assertFalse((self.folder / "prefix").exists())


if __name__ == "__main__":
    outcome = unittest.main(argv=sys.argv[:1] + sys.argv[4:], exit=False, verbosity=2).result
    sys.exit(1 if not outcome.wasSuccessful() else 77 if outcome.skipped else 0)
