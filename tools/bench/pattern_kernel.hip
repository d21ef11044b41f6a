// Fills and checks buffers on the GPU: a gibibyte a rank is too slow to do on the CPU.
#include "pattern.hpp"
#include "platform/device.hpp"

namespace rf::bench {
namespace {

__global__ void __launch_bounds__(kPatternThreads) run_pattern(const PatternJob job) {
  const uint64_t first = uint64_t{blockIdx.x} * kPatternThreads + threadIdx.x;
  const uint64_t step = uint64_t{gridDim.x} * kPatternThreads;
  const unsigned long long wrong = pattern::visit_part(job, blockIdx.y, first, step);
  // Pairs with nothing: the host copies the total once the kernel has ended.
  if (wrong != 0) atomicAdd(job.wrong, wrong);
}

}  // namespace

const void* pattern_kernel() { return reinterpret_cast<const void*>(&run_pattern); }

}  // namespace rf::bench
