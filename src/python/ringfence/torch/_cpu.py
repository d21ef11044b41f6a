"""Calls on CPU tensors. They block, so a thread makes those that must overlap with the caller."""

import concurrent.futures
import functools
import queue
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from .._handle import Handle
from ._health import Health, as_error
from ._plan import Plan
from ._work import Work, uncompiled

Outcome = concurrent.futures.Future[None]


class CpuWork(Work):
    def __init__(self, health: Health, results: list[Tensor], outcome: Outcome) -> None:
        super().__init__(health, results)
        self._outcome = outcome

    @uncompiled
    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        def results(_: object) -> list[Tensor]:
            self.wait()
            return self.results

        # C++, and so DDP, sees a callback's exception, but not one from set_exception.
        over: torch.futures.Future[None] = torch.futures.Future()
        self._outcome.add_done_callback(lambda _: over.set_result(None))
        future: torch.futures.Future[list[Tensor]] = over.then(results)
        return future

    def _wait(self, seconds: float | None) -> bool:
        try:
            self._outcome.result(seconds)
        except concurrent.futures.TimeoutError:
            return False
        return True

    def _poll(self) -> bool:
        return self._outcome.done() and self._wait(None)


class CpuQueue:
    """One communicator's calls, in order."""

    def __init__(self, health: Health, connect: Callable[[], Handle]) -> None:
        """`connect` is called before the first plan runs, on the same thread."""
        self.health = health
        self.handle = functools.cache(connect)
        self.lost_a_call = False
        self._jobs: queue.SimpleQueue[tuple[Plan, Outcome] | None] = queue.SimpleQueue()
        self._latest: Outcome | None = None
        self._thread: threading.Thread | None = None
        self._ending = False
        self._lock = threading.Lock()

    def idle(self) -> bool:
        return self._latest is None or self._latest.done()

    def submit(self, plan: Plan, overlaps: bool) -> Work:
        if not overlaps and self.idle():
            self._run(plan)
            return Work(self.health, plan.results)
        outcome = Outcome()
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="ringfence", daemon=True)
                self._thread.start()
            self._latest = outcome
            self._jobs.put((plan, outcome))
        # A future's callback runs on that thread, and may wait for a call of its own.
        while threading.current_thread() is self._thread and not outcome.done():
            self._serve_one()
        return CpuWork(self.health, plan.results, outcome)

    def join(self) -> None:
        """Waits for the calls, and ends the thread."""
        with self._lock:
            self._ending, thread = True, self._thread
            self._jobs.put(None)  # only wakes it, since a callback may yet add a call
        if thread is not None and thread is not threading.current_thread():
            thread.join()

    def _run(self, plan: Plan) -> None:
        self.handle().run(plan.calls)
        if plan.after:
            plan.finish()

    def _serve(self) -> None:
        while True:
            self._serve_one()
            with self._lock:
                if self._ending and self._jobs.empty():
                    self._thread = None
                    return

    def _serve_one(self) -> None:
        if (job := self._jobs.get()) is None:
            return
        plan, outcome = job
        try:
            self._run(plan)
        except Exception as error:
            self.lost_a_call = True
            self.health.note(as_error(error))
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
