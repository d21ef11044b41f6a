#include "user_kernel.hpp"

namespace rf::test {
namespace {

using ringfence::Comm;

RF_DEVICE_INLINE void exchange(const Comm& comm, const UserJob& job) {
  const size_t share = job.count / gridDim.x;
  const size_t first = blockIdx.x * share;
  const auto block = static_cast<int>(blockIdx.x);
  const auto own = comm.span<int>(job.window, comm.rank());
  const auto source = own.subspan(first, share);
  for (int round = 1; round <= job.rounds; ++round) {
    for (size_t i = threadIdx.x; i < share; i += blockDim.x) {
      source.store(i, static_cast<int>(first + i) + 1000 * comm.rank() + round);
    }
    for (int peer = 0; peer < comm.ranks(); ++peer) {
      comm.put(
          comm.span<int>(job.window, peer).subspan((1 + comm.rank()) * job.count + first, share),
          source);
      // All blocks count on signal 0 at once, and each has one of its own.
      if (job.does == UserJob::Does::PutsAndSignals)
        comm.signal(peer), comm.signal(peer, 1 + block);
    }
    if (job.does == UserJob::Does::PutsAndBarriers && !comm.barrier(block)) return;
    for (int peer = 0; peer < comm.ranks(); ++peer) {
      if (job.does == UserJob::Does::PutsAndSignals &&
          !(comm.wait(peer, 1 + block) && comm.wait(peer)))
        return;
      for (size_t i = first + threadIdx.x; i < first + share; i += blockDim.x) {
        if (own.load((1 + peer) * job.count + i) != static_cast<int>(i) + 1000 * peer + round)
          atomicAdd(job.wrong, 1);
      }
    }
    if (!comm.barrier(block)) return;
  }
}

}  // namespace

__global__ void __launch_bounds__(256) ringfence_user_kernel(UserJob job) {
  using Does = UserJob::Does;
  const Comm comm(job.comm);
  if (job.does == Does::PutsAndSignals || job.does == Does::PutsAndBarriers)
    return exchange(comm, job);
  const auto own = comm.span<int>(job.window, comm.rank());
  const auto theirs = comm.span<int>(job.window, job.peer);
  if (job.does == Does::Store) theirs.store(job.count, 7);
  if (job.does == Does::Load) own.store(0, theirs.load(job.count));
  if (job.does == Does::Put)
    comm.put(theirs.subspan(theirs.size() - 4, 4), own.subspan(0, job.count));
  if (job.does == Does::PutBack) comm.put(own, theirs);
  if (job.does == Does::Misaligned) {
    struct alignas(64) Line {
      int4 first, second, third, fourth;
    };
    comm.span<Line>(job.window, job.peer).store(0, {{7, 7, 7, 7}, {}, {}, {}});
  }
  if (job.does == Does::Signal) comm.signal(job.peer, static_cast<int>(job.count));
  if (job.does == Does::Wait) comm.wait(job.peer, 0, static_cast<uint32_t>(job.count));
  *job.wrong = comm.barrier(0) ? 1 : 0;
}

const void* user_kernel() { return reinterpret_cast<const void*>(ringfence_user_kernel); }

}  // namespace rf::test
