"""What the machine code of a kernel must satisfy. Each rule yields its faults.

Line tables tell which instructions came from the flag accesses and fences of platform/device.hpp.
A fence counts for a flag only if the function that holds the fence also leads to the flag, so that
some other flag's fence cannot stand in for a missing one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from code_objects import Instruction, Kernel


class Scope(NamedTuple):
    """Patterns for what system scope looks like on a family of targets."""

    load: str
    store: str  # empty where every store goes as far
    release: str  # of a full fence; where its release is a bare wait, its acquire marks it
    acquire: str


SCOPES = {
    "gfx90a": Scope(" glc", "", "buffer_wbl2", "buffer_invl2"),
    "gfx9[45].": Scope(" sc0 sc1", " sc0 sc1", "buffer_wbl2 sc0 sc1", "buffer_inv sc0 sc1"),
    "gfx[89]..": Scope(" glc", "", "buffer_wbinvl1_vol", "buffer_wbinvl1_vol"),
    "gfx10..": Scope(" glc dlc", "", "buffer_gl1_inv", "buffer_gl1_inv"),
    "gfx11..": Scope(" glc", "", "buffer_gl1_inv", "buffer_gl1_inv"),
    "gfx12..": Scope(
        "SCOPE_SYS", "SCOPE_SYS", "global_wb scope:SCOPE_SYS", "global_inv scope:SCOPE_SYS"
    ),
}

# Every `store_relaxed` needs a release before it, except in these functions.
UNRELEASED = {
    "store_packet": "the data is its own flag",
    "post_header": "its words carry their own tags",
    "write_flush_register": "writes a register, between the fence and the flag",
    "look": "a stall report",
    "note_stall": "the same",
    "release_loaded": "a credit for a slot whose loads have returned",
    "flush": "asks the proxy a question, behind the puts that it concerns",
    "take_back_buffers": "asks the proxy to stop, and publishes nothing",
    "tell_proxy_of_end": "only lets the proxy sleep",
    "enter_zero_copy": "leaves a call that goes through slots, having touched no peer's buffer",
    "post_offer": "says which path a call takes, and publishes nothing",
    "run_listed_send_recv": "says that reads are over, and publishes nothing",
}
# These store on behalf of their callers.
RELAYS = ("store_relaxed", "store_two", "say", "push", "signal")
# These write a flag and then read, so their fence comes after the flag.
FENCED_AFTER = ("say_entered", "quit", "take_escapes")
# A fence's write-back of the L2 cache only starts it. These are the waits for its end.
WRITE_BACK_WAITS = {
    "buffer_wbl2": re.compile(r"s_waitcnt .*vmcnt\(0\)"),
    "global_wb": re.compile(r"s_wait_storecnt(_dscnt)? 0x0$"),
}
# The waits for a wave's stores to complete.
STORE_WAITS = {
    "gfx[89]..": re.compile(r"s_waitcnt .*vmcnt\(0\)"),
    "gfx1[01]..": re.compile(r"s_waitcnt_vscnt null, 0x0$"),
    "gfx12..": WRITE_BACK_WAITS["global_wb"],
}
COPY_LOOPS = ("spread_aligned", "reduce_aligned")


def scope_of(kernel: Kernel) -> Scope:
    return next(scope for family, scope in SCOPES.items() if re.fullmatch(family, kernel.target))


def fault(kernel: Kernel, what: str, instruction: Instruction | None = None) -> str:
    text = f"{kernel.target} {kernel.name}: {what}"
    if instruction:
        frames = " < ".join(f"{function} {place}" for function, place in instruction.frames)
        text += f": {instruction.text} in {frames}"
    return text


def memory_use(kernel: Kernel) -> Iterator[str]:
    """Scalar registers that spill into lanes of vector registers touch no memory, and may."""
    for key in ("private_segment_fixed_size", "vgpr_spill_count"):
        if kernel.number(key) != 0:
            yield fault(kernel, f"{key} is {kernel.number(key)}")
    for access in kernel.accesses:
        if access.text.startswith(("scratch_", "buffer_load", "buffer_store")):
            yield fault(kernel, "uses scratch", access)
    if re.search(r"uses_dynamic_stack: +true", kernel.metadata) or any(
        text.startswith(("s_swappc", "s_call")) for text in kernel.code.values()
    ):
        yield fault(kernel, "calls a function, which needs a stack")
    if re.search("hidden_(hostcall|printf)", kernel.metadata):
        yield fault(kernel, "uses hostcall")


def copy_accesses(kernel: Kernel) -> list[Instruction]:
    return [a for a in kernel.accesses if a.within(*COPY_LOOPS) and a.within("load", "store")]


def access_width(kernel: Kernel) -> Iterator[str]:
    for access in copy_accesses(kernel):
        if not re.match(r"(global|flat)_(load|store)_(dwordx4|b128) ", access.text):
            yield fault(kernel, "a copy loop moves less than 16 bytes", access)


def flag_accesses(kernel: Kernel, kind: str, *functions: str) -> list[Instruction]:
    return [a for a in kernel.accesses if f"_{kind}_" in a.text and a.within(*functions)]


def flag_scope(kernel: Kernel) -> Iterator[str]:
    scope = scope_of(kernel)
    for kind, function, bits in (
        ("load", "load_relaxed", scope.load),
        ("store", "store_relaxed", scope.store),
    ):
        for access in flag_accesses(kernel, kind, function):
            if bits not in access.text:
                yield fault(kernel, "a flag isn't accessed at system scope", access)


def releases(kernel: Kernel) -> list[Instruction]:
    fences = [a for a in kernel.accesses if a.within("fence_system", "fence_total")]
    return [fence for fence in fences if fence.text.startswith(scope_of(kernel).release)]


def acquires(kernel: Kernel) -> list[Instruction]:
    fences = [a for a in kernel.accesses if a.within("acquire_polled")]
    return [fence for fence in fences if fence.text.startswith(scope_of(kernel).acquire)]


def fences_of(flag: Instruction, fences: list[Instruction]) -> set[int]:
    """Those in the very copy of a function that the flag is in, or was inlined into."""

    def serves(fence: Instruction) -> bool:
        holder, *callers = fence.frames[1:]
        depth = len(flag.frames) - len(callers) - 1
        return (
            depth >= 0
            and flag.frames[depth].function == holder.function
            and list(flag.frames[depth + 1 :]) == callers
        )

    return {fence.address for fence in fences if serves(fence)}


def reaches(edges: dict[int, list[int]], start: int, goals: set[int], walls: set[int]) -> bool:
    seen = {start} | walls
    pending = [start]
    while pending:
        for address in edges[pending.pop()]:
            if address in goals:
                return True
            if address not in seen:
                seen.add(address)
                pending.append(address)
    return False


def flag_order(kernel: Kernel) -> Iterator[str]:
    entry = {next(iter(kernel.code))}
    full = releases(kernel)
    for flag in flag_accesses(kernel, "store", "store_relaxed"):
        relays = (*RELAYS, "store_packet") if flag.within("store_two") else RELAYS
        writer = next(f.function for f in flag.frames if f.function not in relays)
        if writer in UNRELEASED:
            continue
        fences = fences_of(flag, full)
        if writer in FENCED_AFTER:
            if not fences:
                yield fault(kernel, "no system fence goes with a flag", flag)
        elif reaches(kernel.predecessors, flag.address, entry, walls=fences):
            yield fault(kernel, "a path reaches a flag without its system release", flag)
    # Only some path: a wait that fails leaves without an acquire, and reads nothing more.
    after_polls = acquires(kernel)
    for flag in flag_accesses(kernel, "load", "poll"):
        if not reaches(kernel.successors, flag.address, fences_of(flag, after_polls), walls=set()):
            yield fault(kernel, "no system acquire follows a poll", flag)


def write_backs(kernel: Kernel) -> list[Instruction]:
    return [a for a in kernel.accesses if a.text.split()[0] in WRITE_BACK_WAITS]


def waits_for(kernel: Kernel, write_back: Instruction) -> set[int]:
    wait = WRITE_BACK_WAITS[write_back.text.split()[0]]
    return {address for address, text in kernel.code.items() if wait.match(text)}


def write_back_order(kernel: Kernel) -> Iterator[str]:
    """At any scope, and for any flag: a counter that an atomic advances is one too."""
    flags = flag_accesses(kernel, "store", "store_relaxed") + [
        access for access in kernel.accesses if "_atomic_" in access.text
    ]
    goals = {flag.address for flag in flags}
    for write_back in write_backs(kernel):
        if reaches(kernel.successors, write_back.address, goals, waits_for(kernel, write_back)):
            yield fault(kernel, "a flag can overtake a write-back", write_back)


def hdp_flushes(kernel: Kernel) -> list[Instruction]:
    return flag_accesses(kernel, "store", "flush_hdp")


def store_waits(kernel: Kernel) -> set[int]:
    wait = next(w for family, w in STORE_WAITS.items() if re.fullmatch(family, kernel.target))
    return {address for address, text in kernel.code.items() if wait.match(text)}


def flush_order(kernel: Kernel) -> Iterator[str]:
    flags = {flag.address for flag in flag_accesses(kernel, "store", "store_relaxed")}
    waits = store_waits(kernel)
    for flush in hdp_flushes(kernel):
        if reaches(kernel.successors, flush.address, flags, waits):
            yield fault(kernel, "a flag can overtake the HDP flush", flush)
