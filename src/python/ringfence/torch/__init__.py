"""The torch.distributed backend "ringfence". Importing PyTorch registers it."""

from typing import Any


def _create(parameters: Any, options: object) -> object:
    from ._group import ProcessGroup

    return ProcessGroup(
        parameters.store, parameters.group_rank, parameters.group_size, parameters.timeout, options
    )


def register() -> None:
    """Needed only where TORCH_DEVICE_BACKEND_AUTOLOAD=0."""
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend("ringfence", _create, True, ["cpu", "cuda"])
