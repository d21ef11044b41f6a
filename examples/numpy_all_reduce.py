"""An all-reduce of NumPy arrays:

torchrun --standalone --nproc-per-node 2 numpy_all_reduce.py
"""

import numpy

import ringfence

with ringfence.Communicator.from_torchrun() as comm:
    data = numpy.full(1000, comm.rank + 1.0)
    comm.all_reduce(data)
    print(f"rank {comm.rank} of {comm.size} has the sum {data[0]:g}\n", end="")
