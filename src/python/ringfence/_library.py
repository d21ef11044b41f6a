"""Loads the extension. That happens at the first use, when the program has its GPU runtime."""

import ctypes
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ._errors import UnsupportedError


def _adopt_hip_runtime(drop_in: Path) -> None:
    """PyTorch's ROCm wheels bring their own HIP, and the extension's link would add a second.

    At its first call the drop-in loads a copy of the library that uses the process's runtime, and
    that copy then serves the extension too.
    """
    rccl = ctypes.CDLL(str(drop_in))
    rccl.ncclCommCount(None, None)
    try:
        ctypes.CDLL("libringfence.so.0", os.RTLD_NOLOAD)
    except OSError:
        rccl.ncclGetLastError.restype = ctypes.c_char_p
        raise UnsupportedError(os.fsdecode(rccl.ncclGetLastError(None))) from None


class _Lazy:
    def __getattr__(self, name: str) -> object:
        value = getattr(_load(), name)
        setattr(self, name, value)
        return value


@functools.cache
def _load() -> object:
    drop_in = Path(__file__).parent / "lib/ringfence/compat/librccl.so.1"
    if drop_in.exists():
        _adopt_hip_runtime(drop_in)
    from . import _native

    return _native


if TYPE_CHECKING:
    from . import _native as native
else:
    native = _Lazy()

__all__ = ["native"]
