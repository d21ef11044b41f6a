"""A group's communicators. That of all CPU ranks is made at once, and others at their first call.

Sends and receives have their own, so that they wait neither for collectives nor for other peers.
"""

import atexit
import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import AbortedError, Error, InvalidHandleError, RemoteError
from .._handle import GPU, HOST, Config, Handle
from .._meeting import new_key, through_store
from ._cpu import CpuQueue
from ._gpu import GpuQueue
from ._health import Health


class Queues:
    def __init__(self, store: Any, rank: int, size: int, config: Config) -> None:
        self.rank, self.size = rank, size
        self.device: int | None = None  # this rank's GPU, from its first tensor there
        self.gpu: GpuQueue | None = None
        self._store, self._config, self._key = store, config, new_key(store, rank)
        self._gpu_pairs: dict[int, GpuQueue] = {}
        self._cpu_pairs: dict[tuple[bool, int], CpuQueue] = {}
        self._closed = False
        self.health = Health()
        self.cpu = CpuQueue(self.health, lambda: self._connect(HOST))
        try:
            self.cpu.handle()
        except BaseException:
            self.health.stop()
            raise
        atexit.register(self._leave)

    def connect_gpus(self) -> GpuQueue:
        self.gpu = self._gpu_queue()
        return self.gpu

    def gpu_pair(self, peer: int) -> GpuQueue:
        """The lower rank is 0 in it. Making it waits for the peer."""
        if peer not in self._gpu_pairs:
            ranks = sorted({self.rank, peer})
            self._gpu_pairs[peer] = self._gpu_queue(ranks, ranks.index(self.rank))
        return self._gpu_pairs[peer]

    def cpu_pair(self, sends: bool, peer: int) -> CpuQueue:
        """One for each direction, in which the sender is 0."""
        if (sends, peer) not in self._cpu_pairs:
            pair = [self.rank, peer] if sends else [peer, self.rank]
            self._cpu_pairs[sends, peer] = CpuQueue(
                self.health, lambda: self._connect(HOST, pair, int(not sends))
            )
        return self._cpu_pairs[sends, peer]

    def close(self) -> None:
        """Waits for the calls. Raises the failure of one, unless that has been raised."""
        if self._closed:
            return
        try:
            for (sends, _), pair in self._cpu_pairs.items():
                if sends:
                    pair.join()
            self.cpu.join()
            if not self.health.told:
                if any(queue.lost_a_call for queue in self._cpu_queues()):
                    self.health.check()
                self.health.stop()
                for handle in self.health.handles:
                    if handle.device >= 0:
                        handle.close()
                # A receive that nobody has waited for may have no send.
                if all(queue.idle() for queue in self._cpu_queues()):
                    for handle in self.health.handles:
                        handle.told = True
                        handle.close()
        finally:
            self.abort()

    def abort(self) -> None:
        self._closed = True
        atexit.unregister(self._leave)
        self.health.stop()
        self.health.told = True
        for handle in self.health.handles:
            handle.abort()
        self.health.note(AbortedError("the process group has been ended"))
        for queue in self._cpu_queues():
            queue.join()

    def _leave(self) -> None:
        """After an uncaught exception, peers shouldn't wait."""
        with contextlib.suppress(InvalidHandleError):  # in a forked child
            (self.abort if hasattr(sys, "last_value") else self.close)()

    def _cpu_queues(self) -> list[CpuQueue]:
        return [self.cpu, *self._cpu_pairs.values()]

    def _connect(self, backend: int, pair: Sequence[int] = (), rank: int = 0) -> Handle:
        """Of all ranks, or of those in `pair`, among which this one is `rank`."""
        self.health.check()
        rank, size = (rank, len(pair)) if pair else (self.rank, self.size)
        key, config = f"{self._key}/{backend} {pair}", self._config._replace(backend=backend)
        preface = f"between ranks {pair[0]} and {pair[-1]}, here called 0 and 1: " if pair else ""
        try:
            handle = through_store(self._store, key, rank, size, config, self.health.check)
        except Error as error:
            if isinstance(error, RemoteError):
                self.health.check_soon()  # a peer may have left the meeting for the group's failure
            if error is not self.health.error:
                error.args = (f"{preface}{error}",)
            raise
        handle.preface = preface
        return self.health.add(handle)

    def _gpu_queue(self, pair: Sequence[int] = (), rank: int = 0) -> GpuQueue:
        with torch.cuda.device(self.device):
            return GpuQueue(self.health, self._connect(GPU, pair, rank))
