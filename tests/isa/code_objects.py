"""Reads the AMD code objects in a compiled .hip file: metadata, control flow and source frames."""

import json
import re
import struct
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
LISTING_LINE = re.compile(r"^[0-9a-f]+ <(.*)>:$|^\t(\S.*?) *// ([0-9A-F]+):", re.MULTILINE)
MEMORY = ("global_", "flat_", "buffer_", "scratch_")


class Frame(NamedTuple):
    function: str
    place: str


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str
    frames: tuple[Frame, ...]  # of inlined functions, innermost first

    def within(self, *functions: str) -> bool:
        return any(frame.function in functions for frame in self.frames)


@dataclass
class Kernel:
    name: str
    target: str
    metadata: str
    code: dict[int, str]  # by address, in order
    accesses: list[Instruction]  # to memory other than LDS, and to its caches
    successors: dict[int, list[int]]
    predecessors: dict[int, list[int]]

    def number(self, key: str) -> int:
        (value,) = re.findall(rf"\.{key}: +(\d+)", self.metadata)
        return int(value)


def unbundle(path: Path) -> Iterator[tuple[str, bytes]]:
    data = path.read_bytes()
    start = data.index(BUNDLE_MAGIC)
    (count,) = struct.unpack_from("<Q", data, start + len(BUNDLE_MAGIC))
    at = start + len(BUNDLE_MAGIC) + 8
    for _ in range(count):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        at += 24 + length
        if target := re.search(r"gfx\w+", data[at - length : at].decode()):
            yield target[0], data[start + offset : start + offset + size]


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def control_flow(code: dict[int, str]) -> dict[int, list[int]]:
    addresses = list(code)
    successors = {}
    far = 0  # a branch beyond 128 KiB reads the program counter, adds to it and writes it back
    for address, following in zip(addresses, [*addresses[1:], None], strict=True):
        text = code[address]
        onward = [] if following is None or text.startswith("s_endpgm") else [following]
        if text.startswith(("s_branch", "s_cbranch")):
            target = address + 4 + 4 * signed(int(text.split()[1], 0), 16)
            onward = [target] if text.startswith("s_branch") else [*onward, target]
        elif text.startswith("s_getpc"):
            far = address + 4
        elif far and (offset := re.fullmatch(r"s_add(?:_co)?_u32 .*, (0x\w+)", text)):
            far += signed(int(offset[1], 0), 32)
        elif text.startswith("s_setpc"):
            onward, far = [far], 0
        successors[address] = onward
    return successors


def read_frames(tools: Path, image: str, addresses: list[int]) -> list[tuple[Frame, ...]]:
    command = [str(tools / "llvm-symbolizer"), "--output-style=JSON", "--functions=short", "-e"]
    text = "".join(f"{address:#x}\n" for address in addresses)
    lines = subprocess.check_output([*command, image], input=text, text=True).splitlines()
    return [
        tuple(
            Frame(
                entry["FunctionName"].split("<")[0],
                f"{Path(entry['FileName']).name}:{entry['Line']}:{entry['Column']}",
            )
            for entry in json.loads(line)["Symbol"]
        )
        for line in lines
    ]


def read_image(tools: Path, target: str, image: str) -> Iterator[Kernel]:
    notes = subprocess.check_output([tools / "llvm-readelf", "--notes", image], text=True)
    listing = subprocess.check_output([tools / "llvm-objdump", "-d", image], text=True)
    functions: dict[str, dict[int, str]] = {}
    for symbol, text, address in LISTING_LINE.findall(listing):
        if symbol:
            code = functions[symbol] = {}
        else:
            code[int(address, 16)] = text

    for metadata in re.split(r"^  - ", notes, flags=re.MULTILINE):
        if not (name := re.search(r"\.symbol: +(\w+)\.kd", metadata)):
            continue
        code = functions[name[1]]
        addresses = [address for address, text in code.items() if text.startswith(MEMORY)]
        frames = read_frames(tools, image, addresses)
        accesses = [Instruction(a, code[a], f) for a, f in zip(addresses, frames, strict=True)]
        successors = control_flow(code)
        predecessors = defaultdict(list)
        for source, targets in successors.items():
            for following in targets:
                if following not in code:
                    raise ValueError(f"{name[1]} on {target}: lost the branch at {source:#x}")
                predecessors[following].append(source)
        yield Kernel(name[1], target, metadata, code, accesses, successors, predecessors)


def read_kernels(tools: Path, path: Path) -> Iterator[Kernel]:
    """Every kernel of every target in an object file. `tools` is LLVM's bin folder."""
    for target, data in unbundle(path):
        with tempfile.NamedTemporaryFile() as image:
            image.write(data)
            image.flush()
            yield from read_image(tools, target, image.name)
