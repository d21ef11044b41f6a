// An all-reduce for small messages, written with <ringfence/device.h>.
#pragma once

#include <ringfence/device.h>

struct WindowAllReduce {
  static constexpr unsigned kThreads = 512;  // in a block; the ranks must divide it
  rfDevComm_t comm;
  rfWindow_t window;  // of 8 x kThreads elements for each block
  const float* in;
  float* out;
  size_t count;  // a multiple of 4
};

#if defined(__CUDACC__) || defined(__HIP__)
// Each rank writes its elements to every rank's window, and adds up what it finds in its own. A
// thread takes four elements for one peer. A block's calls use two places in turn.
static __global__ void window_all_reduce(WindowAllReduce job) {
  __shared__ float4 terms[WindowAllReduce::kThreads];
  const ringfence::Comm comm(job.comm);
  const unsigned width = blockDim.x / comm.ranks();
  const int peer = static_cast<int>(threadIdx.x / width);
  const size_t count = job.count / 4;
  const size_t at = blockIdx.x * width + threadIdx.x % width;
  const float4 mine = at < count ? reinterpret_cast<const float4*>(job.in)[at] : float4{};
  const unsigned place = (2 * blockIdx.x + comm.barriers(blockIdx.x) % 2) * blockDim.x;
  const auto theirs = comm.span<float4>(job.window, peer);
  const auto own = comm.span<float4>(job.window, comm.rank());

  if (at < count) theirs.store(place + comm.rank() * width + threadIdx.x % width, mine);
  if (!comm.barrier(blockIdx.x)) return;
  if (at < count) terms[threadIdx.x] = own.load(place + threadIdx.x);
  __syncthreads();
  if (at >= count || peer != 0) return;
  float4 sum{};
  for (unsigned i = threadIdx.x; i < blockDim.x; i += width) {
    sum = {sum.x + terms[i].x, sum.y + terms[i].y, sum.z + terms[i].z, sum.w + terms[i].w};
  }
  reinterpret_cast<float4*>(job.out)[at] = sum;
}
#endif
