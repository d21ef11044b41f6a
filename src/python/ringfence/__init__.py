"""Checked collective communication for GPUs and CPUs. docs/python.md is the manual."""

from ._communicator import Communicator, Op, unique_id
from ._errors import (
    AbortedError,
    DeviceError,
    Error,
    InternalError,
    InvalidArgumentError,
    InvalidBufferError,
    InvalidHandleError,
    InvalidUsageError,
    MismatchError,
    RemoteError,
    SystemCallError,
    TimedOutError,
    UnsupportedError,
)
from ._experts import Experts, ExpertsConfig, ExpertsInfo
from ._options import Options
from ._window import Window

__all__ = [
    "AbortedError",
    "Communicator",
    "DeviceError",
    "Error",
    "Experts",
    "ExpertsConfig",
    "ExpertsInfo",
    "InternalError",
    "InvalidArgumentError",
    "InvalidBufferError",
    "InvalidHandleError",
    "InvalidUsageError",
    "MismatchError",
    "Op",
    "Options",
    "RemoteError",
    "SystemCallError",
    "TimedOutError",
    "UnsupportedError",
    "Window",
    "unique_id",
]
