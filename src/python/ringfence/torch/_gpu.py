"""Calls on GPU tensors: on the caller's stream, or on a side stream if they are to overlap."""

import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._handle import Handle, poll_until
from .._library import native
from ._health import Health
from ._plan import Plan
from ._work import Work, uncompiled


class GpuQueue:
    """One communicator's calls. The library keeps their order across streams."""

    def __init__(self, health: Health, handle: Handle) -> None:
        self.health, self.handle, self.device = health, handle, handle.device
        self.side = torch.cuda.Stream(self.device, priority=-1)
        self.devices = [self.side.device]
        self.latest = self.side  # the stream of the latest call
        self._side_address = self.side.cuda_stream
        self._fork = torch.cuda.Event()
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._enqueued = Work(health, [])

    def current_stream(self) -> tuple[int, torch.cuda.Stream]:
        """torch.cuda.current_stream takes as long as a launch."""
        address = torch._C._cuda_getCurrentRawStream(self.device)
        if address not in self._streams:
            self._streams[address] = torch.cuda.current_stream(self.device)
        return address, self._streams[address]

    def on_side_stream(self, function: Callable[..., object], *arguments: object) -> None:
        """As under torch.cuda.stream, which takes longer than a launch."""
        with torch.cuda.device(self.device):
            _, current = self.current_stream()
            torch.cuda.set_stream(self.side)
            try:
                function(*arguments)
            finally:
                torch.cuda.set_stream(current)

    def submit(self, plan: Plan, overlaps: bool) -> Work:
        if overlaps:
            work = GpuWork(self.health)
            self.launch([(self.handle, plan)], work)
            return work
        address, self.latest = self.current_stream()
        self.handle.run(plan.calls, address)
        if plan.after:
            plan.finish()
        return self._enqueued

    def launch(self, plans: Sequence[tuple[Handle, Plan]], work: "GpuWork") -> None:
        """As one group, on the side stream."""
        _, origin = self.current_stream()
        self._fork.record(origin)
        self._fork.wait(self.side)
        self.latest = self.side
        work.queue, work.origin = self, origin
        calls = []
        for handle, plan in plans:
            work.held += plan.held
            work.results += plan.results
            calls += [(handle.comm, call) for call in plan.calls]
        if code := native.run(calls, self._side_address):
            raise self.handle.error(code)
        for _, plan in plans:
            if plan.after:
                self.on_side_stream(plan.finish)
        work.over.record(self.side)


class GpuWork(Work):
    """PyTorch's allocator reuses memory in the order of the tensor's own stream.

    So the tensors are held until that stream has waited. Where it won't, the allocator is told of
    the side stream, which keeps their memory for longer.
    """

    queue: GpuQueue
    origin: torch.cuda.Stream

    def __init__(self, health: Health) -> None:
        super().__init__(health, [])
        self.held: list[Tensor] = []
        self.over = torch.cuda.Event()

    def __del__(self) -> None:
        if self.held:
            self._hand_to_allocator()

    @uncompiled
    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        queue = self.queue
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future(devices=queue.devices)
        queue.on_side_stream(future.set_result, self.results)
        return future

    def block_current_stream(self) -> None:
        self.wait()

    def _hand_to_allocator(self) -> None:
        for tensor in self.held:
            if tensor.is_cuda:
                tensor.record_stream(self.queue.side)

    def _wait(self, seconds: float | None) -> bool:
        if seconds is not None:
            deadline = time.monotonic() + seconds
            poll_until(lambda: self._poll() or time.monotonic() > deadline)
            if not self._poll():
                return False
        self.queue.handle.check()
        _, stream = self.queue.current_stream()
        self.over.wait(stream)
        if stream is not self.origin:
            self._hand_to_allocator()
        self.held = []
        return True

    def _poll(self) -> bool:
        over: bool = self.over.query()
        self.queue.handle.check()
        return over
