"""What the works of CPUs and GPUs share."""

import datetime
from collections.abc import Callable
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import TimedOutError
from ._health import Health

Method = TypeVar("Method", bound=Callable[..., object])


def uncompiled(method: Method) -> Method:
    """Where a compiled function runs a part eagerly, Dynamo tries to compile the frames below."""
    wrapped: Method = torch.compiler.disable(method)
    return wrapped


class Work(dist.Work):
    """This one is over, or on the caller's own stream. A failure raises from any question."""

    def __init__(self, health: Health, results: list[Tensor]) -> None:
        super().__init__()
        self.health, self.results = health, results

    @uncompiled
    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """A timeout that passes fails the group, since the call still has its tensors."""
        try:
            seconds = timeout.total_seconds() if timeout else None
            if not self._wait(seconds):
                raise TimedOutError(f"the call wasn't over after the {seconds:g} s given to wait()")
        except BaseException as error:
            self.health.tell(error)
            raise
        return True

    @uncompiled
    def is_completed(self) -> bool:
        try:
            return self._poll()
        except BaseException as error:
            self.health.tell(error)
            raise

    def is_success(self) -> bool:
        return self.is_completed()

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> list[Tensor]:
        return self.results

    @uncompiled
    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        future.set_result(self.results)
        return future

    def _wait(self, seconds: float | None) -> bool:
        return True

    def _poll(self) -> bool:
        return True


class JointWork(Work):
    """Those of a coalescing block."""

    def __init__(self, health: Health, works: list[Work]) -> None:
        super().__init__(health, [tensor for work in works for tensor in work.results])
        self._works = works

    @uncompiled
    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        self.wait()
        return super().get_future()

    def _wait(self, seconds: float | None) -> bool:
        return all(work._wait(seconds) for work in self._works)

    def _poll(self) -> bool:
        return all(work._poll() for work in self._works)
