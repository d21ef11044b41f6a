"""How ranks that a launcher started get their unique id."""

import contextlib
import datetime
import importlib.util
import os
import time
from typing import Any

from ._errors import InvalidArgumentError, TimedOutError
from ._handle import Check, Config, Handle, make_id, no_check, poll_until


def _timeout(config: Config) -> float:
    """The library refuses a setting that is no number, when it makes the communicator."""
    with contextlib.suppress(KeyError, ValueError):
        return config.timeout or float(os.environ["RINGFENCE_TIMEOUT"])
    return 1800


def new_key(store: Any, rank: int) -> str:
    """The same on all ranks. A store outlives groups, and torchrun's the ranks that it restarts."""
    attempt = "ringfence/" + os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return f"{attempt}/{store.add(f'{attempt}/rank {rank}', 1)}"


def through_store(
    store: Any, key: str, rank: int, size: int, config: Config, check: Check = no_check
) -> Handle:
    """`store` is one of torch.distributed's. A wait in it would block its other users."""
    timeout = _timeout(config)
    deadline = time.monotonic() + timeout
    if rank == 0:
        store.set(key, make_id(config))
    poll_until(lambda: store.check([key]) or time.monotonic() > deadline, check)
    if not store.check([key]):
        raise TimedOutError(f"rank 0 hadn't come after {timeout:g} s")
    return Handle.create(store.get(key), rank, size, config, check)


def through_mpi(mpi: Any, config: Config) -> Handle:
    made: bytes | Exception | None = None
    if mpi.rank == 0:
        try:
            made = make_id(config)
        except Exception as error:  # the other ranks are waiting to hear
            made = error
    shared = mpi.bcast(made)
    if isinstance(shared, Exception):
        raise shared
    return Handle.create(shared, mpi.rank, mpi.size, config)


def _variable(name: str, is_number: bool) -> str:
    value = os.environ.get(name, "").strip()
    if not value or (is_number and not value.isdecimal()):
        raise InvalidArgumentError(f"{name} is {value!r}; start with torchrun, or set it")
    return value


def through_torchrun(config: Config) -> Handle:
    rank, size, port = (
        int(_variable(name, True)) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT")
    )
    host = _variable("MASTER_ADDR", False)
    if importlib.util.find_spec("torch") is None:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return Handle.create(make_id(config, address), rank, size, config)

    # torchrun's own store has that port.
    import torch.distributed as dist

    timeout = datetime.timedelta(seconds=_timeout(config))
    store, _, _ = next(dist.rendezvous("env://", timeout=timeout))
    return through_store(store, new_key(store, rank), rank, size, config)
