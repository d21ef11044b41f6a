"""The process group: c10d's interface, on plans and queues."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import distributed_c10d as c10d

from .. import _calls
from .._errors import InvalidBufferError, InvalidUsageError, UnsupportedError
from .._handle import poll_until
from .._options import Options, config_of
from ._gpu import GpuWork
from ._plan import Plan, Tensors
from ._queues import Queues
from ._work import JointWork, Work, uncompiled

_LONGEST_TIMEOUT = 1e7
_SHRINK_ABORT = 1


def _batch_length() -> int:
    """Of the batch_isend_irecv that is calling, or else 1.

    It tells a process group written in Python neither where a batch starts nor where it ends.
    """
    frame: Any = sys._getframe(2)
    for _ in range(6):
        if frame is None:
            break
        if frame.f_code.co_name == "batch_isend_irecv" and "p2p_op_list" in frame.f_locals:
            return len(frame.f_locals["p2p_op_list"])
        frame = frame.f_back
    return 1


def _listed(tensors: Tensor | Tensors) -> Tensors:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _reduction(opts: Any) -> tuple[Any, bool]:
    """The operator, and whether the call overlaps. Callers may give the first alone."""
    try:
        return opts.reduceOp, opts.asyncOp
    except AttributeError:
        return opts, True


def _root(opts: Any) -> tuple[int, bool]:
    return (opts, True) if isinstance(opts, int) else (opts.rootRank, opts.asyncOp)


def _overlaps(opts: Any) -> bool:
    return opts is None or bool(opts.asyncOp)


class ProcessGroup(dist.ProcessGroup):
    """It is its own backend, for CPU and GPU tensors alike."""

    supports_coalescing = supports_shrinking = True
    supports_splitting = supports_time_estimate = False

    def __init__(
        self, store: Any, rank: int, size: int, timeout: datetime.timedelta, options: object
    ) -> None:
        """`options` count if they are ringfence.Options, and not if they are another backend's."""
        super().__init__(rank, size)
        self._store, self._timeout, self._options = store, timeout, options
        self._name = self._description = ""
        config = config_of(cast(Options, options) if isinstance(options, dict) else {})
        seconds = config.timeout or min(timeout.total_seconds(), _LONGEST_TIMEOUT)
        self._queues = Queues(store, rank, size, config._replace(timeout=seconds))
        self._health = self._queues.health
        self._coalesced: list[Work] | None = None
        self._batch: list[tuple[int, Plan]] = []
        self._batch_work: GpuWork | None = None

    # Collectives

    @uncompiled
    def allreduce(self, tensors: Tensor | Tensors, opts: Any = dist.ReduceOp.SUM) -> Work:
        tensors, (op, overlaps) = _listed(tensors), _reduction(opts)
        return self._collective(Plan.all_reduce, overlaps, tensors, tensors, op)

    @uncompiled
    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        op, overlaps = _reduction(opts)
        return self._collective(Plan.reduce, overlaps, tensors, tensors, op, opts.rootRank)

    @uncompiled
    def broadcast(self, tensors: Tensor | Tensors, opts: Any = 0) -> Work:
        tensors, (root, overlaps) = _listed(tensors), _root(opts)
        return self._collective(Plan.broadcast, overlaps, tensors, tensors, root)

    @uncompiled
    def allgather(self, lists: Any, inputs: Tensor | Tensors, opts: Any = None) -> Work:
        if isinstance(inputs, Tensor):
            lists, inputs = [lists], [inputs]
        return self._collective(Plan.all_gather, _overlaps(opts), inputs, lists, inputs)

    @uncompiled
    def allgather_coalesced(self, lists: Any, inputs: Tensors, opts: Any = None) -> Work:
        """`lists` has a list for each rank."""
        return self._collective(Plan.all_gather_coalesced, _overlaps(opts), inputs, lists, inputs)

    @uncompiled
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._collective(Plan.all_gather_single, _overlaps(opts), [input], [output], [input])

    @uncompiled
    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._collective(Plan.all_gather_single, _overlaps(opts), inputs, outputs, inputs)

    @uncompiled
    def reduce_scatter(self, outputs: Tensors, lists: Any, opts: Any = dist.ReduceOp.SUM) -> Work:
        op, overlaps = _reduction(opts)
        return self._collective(Plan.reduce_scatter, overlaps, outputs, outputs, lists, op)

    @uncompiled
    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, opts: Any = dist.ReduceOp.SUM
    ) -> Work:
        op, overlaps = _reduction(opts)
        return self._collective(
            Plan.reduce_scatter_single, overlaps, [input], [output], [input], op
        )

    @uncompiled
    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = dist.ReduceOp.SUM
    ) -> Work:
        op, overlaps = _reduction(opts)
        return self._collective(Plan.reduce_scatter_single, overlaps, inputs, outputs, inputs, op)

    @uncompiled
    def gather(self, lists: Any, inputs: Tensors, opts: Any = 0) -> Work:
        root, overlaps = _root(opts)
        return self._collective(Plan.gather, overlaps, inputs, lists, inputs, root)

    @uncompiled
    def scatter(self, outputs: Tensors, lists: Any, opts: Any = 0) -> Work:
        root, overlaps = _root(opts)
        return self._collective(Plan.scatter, overlaps, outputs, outputs, lists, root)

    @uncompiled
    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any = None,
    ) -> Work:
        arguments = output, input, output_splits, input_splits
        return self._collective(Plan.all_to_all_single, _overlaps(opts), [input], *arguments)

    @uncompiled
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._collective(Plan.all_to_all, _overlaps(opts), inputs, outputs, inputs)

    @uncompiled
    def barrier(self, opts: Any = None) -> Work:
        """It first waits on the host for the current stream and the group's GPU collectives."""
        queues = self._queues
        plan = Plan(-1, queues.rank, queues.size)
        plan.calls.append(_calls.BARRIER_CALL)
        try:
            if queues.device is not None:
                streams = [torch.cuda.current_stream(queues.device)]
                streams += [queues.gpu.latest] if queues.gpu else []
                for stream in streams:
                    poll_until(stream.record_event().query, self._health.check)
            return queues.cpu.submit(plan, _overlaps(opts))
        except BaseException as error:
            self._health.tell(error)
            raise

    allreduce_coalesced = allreduce
    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _plan(self, tensors: Tensors) -> Plan:
        queues = self._queues
        if not tensors:
            raise InvalidBufferError("no tensor was given")
        if not tensors[0].is_cuda:
            return Plan(-1, queues.rank, queues.size)
        if queues.device is None:
            queues.device = tensors[0].get_device()
        return Plan(queues.device, queues.rank, queues.size)

    def _collective(
        self, describe: Callable[..., None], overlaps: bool, tensors: Tensors, *arguments: Any
    ) -> Work:
        """The first of `tensors` says where it runs."""
        try:
            plan = self._plan(tensors)
            describe(plan, *arguments)
        except Exception as error:
            raise self._health.refuse(describe.__name__, error) from None
        queues = self._queues
        try:
            queue = queues.cpu if plan.device < 0 else queues.gpu or queues.connect_gpus()
            work = queue.submit(plan, overlaps)
        except BaseException as error:
            self._health.tell(error)
            raise
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    # Sends and receives

    @uncompiled
    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(tensors, True, peer, tag)

    @uncompiled
    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(tensors, False, peer, tag)

    @uncompiled
    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        raise self._health.refuse("recv", UnsupportedError("name the rank that sends, as src"))

    def _transfer(self, tensors: Tensors, sends: bool, peer: int, tag: int) -> Work:
        queues = self._queues
        try:
            _calls.check_rank("the peer", peer, queues.size)
            plan = self._plan(tensors)
            plan.transfer(
                tensors, sends, int(sends if plan.device < 0 else peer > queues.rank), tag
            )
        except Exception as error:
            raise self._health.refuse("send" if sends else "recv", error) from None
        work: Work
        if plan.device < 0:
            work = queues.cpu_pair(sends, peer).submit(plan, overlaps=True)
        else:
            work = self._batch_work = self._batch_work or GpuWork(self._health)
            self._batch.append((peer, plan))
            if self._coalesced is None and len(self._batch) >= _batch_length():
                self._launch_batch()
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _launch_batch(self) -> None:
        """As one kernel: those of two streams may share a hardware queue, and never overlap."""
        batch, work, self._batch, self._batch_work = self._batch, self._batch_work, [], None
        if work is None:
            return
        try:
            # Every rank makes its pairs in one order, so none waits in a circle.
            pairs = {peer: self._queues.gpu_pair(peer) for peer in sorted(dict(batch))}
            pairs[batch[0][0]].launch([(pairs[peer].handle, plan) for peer, plan in batch], work)
        except BaseException as error:
            self._health.tell(error)
            raise

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    @uncompiled
    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        self._launch_batch()
        return JointWork(self._health, list(dict.fromkeys(works)))

    # Its life

    def shutdown(self) -> None:
        self._queues.close()

    def abort(self) -> None:
        self._queues.abort()

    def shrink(self, excluded: list[int], flags: int = 0, options: object = None) -> ProcessGroup:
        """For dist.shrink_group. The ranks that stay meet anew, through the store."""
        if flags & _SHRINK_ABORT:
            # An abort would make this rank a lost one, for peers that have yet to ask.
            self._health.tell(InvalidUsageError("shrink_group has ended the group's calls"))
        elif self._health.error is None:
            self.shutdown()
        staying = [rank for rank in range(self.size()) if rank not in excluded]
        store = dist.PrefixStore(f"without {excluded}", self._store)
        options = self._options if options is None else options
        _let_shrink_group_take_ours()
        rest = ProcessGroup(store, staying.index(self.rank()), len(staying), self._timeout, options)
        self.abort()
        return rest

    # What PyTorch asks of a group, and would look up in a C++ backend

    def getBackendName(self) -> str:
        return "ringfence"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> Any:
        return self._store

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def _get_backend(self, device: torch.device) -> ProcessGroup:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]


def _let_shrink_group_take_ours() -> None:
    """It would wrap what `shrink` returns in a new group, which takes only a C++ backend."""
    wrap = c10d._create_shrunk_process_group
    if wrap.__module__ == __name__:
        return

    def adopt(backend: Any, ranks: list[int], metadata: dict[str, Any], *more: Any) -> Any:
        if not isinstance(backend, ProcessGroup):
            return wrap(backend, ranks, metadata, *more)
        backend.setGroupName(metadata["new_group_name"])
        return backend

    c10d._create_shrunk_process_group = adopt
