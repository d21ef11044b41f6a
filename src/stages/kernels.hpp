// The stages' kernels, as gpu::Kernel. They are null in a build without a GPU backend.
#pragma once

#include "base/types.hpp"

namespace rf::stages {

inline constexpr uint32_t kStageThreads = 256;
inline constexpr uint32_t kFusedNormThreads = 512;

enum class KernelName : uint8_t {
  // These are made for each of float16, bfloat16 and float32.
  FusedNorm,
  RaggedFusedNorm,
  Widen,
  Normalize,
  Quantize,
  ReduceQuantized,
  Dequantize,
  // These serve all types.
  Put,
  Wait,
  CheckTurn,
  DispatchSend,
  DispatchRecv,
  CombineSend,
  CombineRecv,
};

const void* find_kernel(KernelName name, rfDataType_t type);
/// On the current device. A kernel that loaded at its first launch could wait for one that spins.
void load_kernels();

}  // namespace rf::stages
