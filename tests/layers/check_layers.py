"""Holds src/ to its layering: check_layers.py LAYER..., lowest first."""

import posixpath
import re
import sys
import unittest
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
VENDOR_HEADER = re.compile(r"hip/|hsa/|cuda|nvtx|roctracer/|rocprofiler")
VENDOR_TEST = re.compile(
    r"\s*#\s*(if|elif).*\b(RF_GPU_(HIP|CUDA|NONE)|__(HIP|CUDA|NVCC|AMDGCN|gfx))"
)
NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{$")
TYPE = re.compile(r"(?:class|struct|enum class) (?:alignas\(\w+\) )?(\w+)(?: final)?(?: : .*)? \{")
OUTER = ["compat", "python"]  # written on the public API alone


def fault(path: str, line: str, layers: list[str]) -> str | None:
    """What is wrong with one line of the file src/`path`."""
    folder = path.split("/")[0]
    if folder not in OUTER + layers:
        return f"src/{folder} isn't in RF_LAYERS"
    any_gpu_compiler = "__HIP" in line and "__CUDA" in line
    if folder != "platform" and VENDOR_TEST.match(line) and not any_gpu_compiler:
        return "only platform may test the vendor"
    include = INCLUDE.match(line)
    if not include:
        return None
    header = include[1]
    if folder != "platform" and VENDOR_HEADER.match(header):
        return "only platform may include a vendor's header"
    if ".." in header:
        header = posixpath.normpath(posixpath.join(posixpath.dirname(path), header))
    other = header.split("/")[0]
    allowed = [folder] if folder in OUTER else layers[: layers.index(folder) + 1]
    if other in layers + OUTER and other not in allowed:
        return f"{folder} may not include {other}"
    return None


def shared_types(source: str) -> Iterator[str]:
    """The full names of the types that it defines outside anonymous namespaces."""
    scopes: list[str] = []
    for line in source.splitlines():
        if opened := NAMESPACE.match(line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif (defined := TYPE.match(line)) and all(scopes):
            yield "::".join([*scopes, defined[1]])


class Layers(unittest.TestCase):
    def test_no_two_types_have_one_name(self) -> None:
        """The linker would silently give both the same inline functions."""
        places = defaultdict(list)
        for path in [*SOURCE.rglob("*.[ch]pp"), *SOURCE.with_name("tools").rglob("*.[ch]pp")]:
            for name in shared_types(path.read_text()):
                places[name].append(str(path))
        self.assertIn("rf::Mesh", places)
        self.assertEqual({name: paths for name, paths in places.items() if len(paths) > 1}, {})

    def test_the_source_keeps_to_them(self) -> None:
        files = [
            path for path in SOURCE.rglob("*") if path.suffix in {".cpp", ".hpp", ".h", ".hip"}
        ]
        self.assertTrue(files)
        faults = [
            f"{path}:{number}: {why}"
            for path in files
            for number, line in enumerate(path.read_text().splitlines(), 1)
            if (why := fault(path.relative_to(SOURCE).as_posix(), line, sys.argv[1:]))
        ]
        self.assertFalse(faults, "\n" + "\n".join(faults))

    def test_each_kind_of_breach_is_found(self) -> None:
        for path, line in [
            ("base/a.cpp", '#include "api/b.hpp"'),
            ("base/a.cpp", '#include "../api/b.hpp"'),
            ("api/a.cpp", '#include "compat/b.hpp"'),
            ("compat/a.cpp", '#include "base/b.hpp"'),
            ("python/a.cpp", '#include "base/b.hpp"'),
            ("api/a.cpp", "#include <hip/hip_runtime.h>"),
            ("api/a.cpp", "#if defined(RF_GPU_CUDA)"),
            ("new/a.cpp", ""),
        ]:
            with self.subTest(path=path, line=line):
                self.assertIsNotNone(fault(path, line, ["base", "platform", "api"]))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
