"""Compares the built libraries and the header with pins.inc: check_library.py LIBRARY_FOLDER."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PINS = (HERE / "pins.inc").read_text()
FUNCTIONS = set(re.findall(r"^FUNCTION\((\w+)", PINS, re.MULTILINE))
HEADER = re.sub(
    r"/\*.*?\*/", "", (HERE / "../../include/ringfence/ringfence.h").read_text(), flags=re.DOTALL
)


def inspect(library: str, *command: str) -> str:
    return subprocess.check_output([*command, str(Path(sys.argv[1], library))], text=True)


def defined(library: str, option: str) -> set[str]:
    lines = inspect(library, "nm", "--defined-only", option).splitlines()
    return {fields[2] for fields in map(str.split, lines) if len(fields) == 3}


def dynamic(tag: str) -> list[str]:
    return re.findall(rf"\({tag}\).*\[(.*)\]", inspect("libringfence.so", "readelf", "--dynamic"))


class Library(unittest.TestCase):
    def test_shared_library_exports_the_pinned_functions_alone(self) -> None:
        self.assertEqual(defined("libringfence.so", "--dynamic"), FUNCTIONS)

    def test_static_library_has_every_function(self) -> None:
        self.assertEqual(FUNCTIONS - defined("libringfence.a", "--extern-only"), set())

    def test_soname_is_versioned(self) -> None:
        self.assertEqual(dynamic("SONAME"), ["libringfence.so.0"])

    def test_shared_library_needs_no_mpi_no_ucx_and_no_nvidia_library(self) -> None:
        allowed = (
            r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|(a|ub|t)san"
            r"|hwloc|amdhip64|hsa-runtime64))\.so"
        )
        self.assertEqual([name for name in dynamic("NEEDED") if not re.match(allowed, name)], [])

    def test_every_name_in_the_header_is_pinned(self) -> None:
        names = set(re.findall(r"(?<!struct )\brf[A-Z]\w*", HEADER))
        self.assertEqual(names - set(re.findall(r"\w+", PINS)), set())

    def test_every_field_in_the_header_is_pinned(self) -> None:
        fields = {
            (struct, field)
            for body, struct in re.findall(r"typedef struct \{(.*?)\} (\w+);", HEADER, re.DOTALL)
            for field in re.findall(r"(\w+)(?:\[\w+\])?;", body)
        }
        self.assertEqual(fields, set(re.findall(r"^FIELD\((\w+), (\w+)", PINS, re.MULTILINE)))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
