#include "stages/kernels.hpp"

#include "platform/gpu.hpp"

namespace rf::stages {

void load_kernels() {
  for (int i = 0; i <= static_cast<int>(KernelName::CombineRecv); ++i) {
    const auto name = static_cast<KernelName>(i);
    for (const rfDataType_t type : {rfFloat16, rfBfloat16, rfFloat32}) {
      gpu::load(find_kernel(name, type),
                name <= KernelName::RaggedFusedNorm ? kFusedNormThreads : kStageThreads);
      if (name >= KernelName::Put) break;
    }
  }
}

}  // namespace rf::stages
