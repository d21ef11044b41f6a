"""Checks CuPy's NCCL binding on the drop-in. Start it with launch.py, and give it "{folder}"."""

import sys
from pathlib import Path

import cupy
import numpy
from cupy.cuda import nccl
from meeting import RANK, RANKS, SKIP, share


def values(rank: int, count: int) -> numpy.ndarray:
    return ((numpy.arange(count) * (2 * rank + 1) + rank) % 13).astype(numpy.float32)


def main() -> int:
    if not cupy.cuda.is_available():
        print("SKIP CuPy sees no GPU")
        return SKIP
    device = RANK % cupy.cuda.runtime.getDeviceCount()
    cupy.cuda.Device(device).use()
    comm = nccl.NcclCommunicator(RANKS, share(Path(sys.argv[1], "id"), nccl.get_unique_id), RANK)
    assert (comm.size(), comm.rank_id(), comm.device_id()) == (RANKS, RANK, device)

    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        for count in (1, 1_000_003):
            with stream:
                data = cupy.asarray(values(RANK, count))
                at = data.data.ptr
                comm.allReduce(at, at, count, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream.ptr)
                stream.synchronize()
                comm.check_async_error()
                wanted = sum(values(rank, count) for rank in range(RANKS))
                numpy.testing.assert_array_equal(data.get(), wanted)

    # Only Ringfence refuses a null buffer, so this also shows which library CuPy is bound to.
    # Each rank does it on a communicator of its own, where no peer's failure can come first.
    alone = nccl.NcclCommunicator(1, nccl.get_unique_id(), 0)
    try:
        alone.allReduce(0, 0, 8, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, 0)
        message = "nothing was raised"
    except nccl.NcclError as error:
        message = str(error)
    assert "INVALID_ARGUMENT" in message and "Ringfence" in message, message
    alone.abort()
    comm.destroy()
    if RANK == 0:
        print("PASS cupy")
    return 0


if __name__ == "__main__":
    sys.exit(main())
