// The kernels of the ways that Ringfence's calls are compared with. Each takes one of these
// structs.
#pragma once

#include <ringfence/device.h>

#include "base/types.hpp"

namespace rf::bench {

/// A block takes a row, and a thread up to kPacks of 16 bytes.
struct ResidualNorm {
  static constexpr uint32_t kPacks = 4;
  static constexpr uint32_t kMostThreads = 1024;
  const std::byte* sum;
  const std::byte* residual;
  const std::byte* weight;
  std::byte* norm_out;
  std::byte* residual_out;
  uint32_t hidden;
  float epsilon;
};

/// Each block puts its share of this rank's part of a window to the peer's second half.
struct KernelPut {
  rfDevComm_t comm;
  rfWindow_t window;
  int peer;
  size_t bytes;
  // The same two places, for the kernel that checks nothing.
  const std::byte* source;
  std::byte* target;
};

/// Sorts tokens by expert for grouped sends, and brings their results back. A wave takes a token.
struct Permutation {
  static constexpr uint32_t kThreads = 256;
  uint32_t tokens;
  uint32_t top_k;
  uint32_t experts;
  uint32_t row_bytes;
  const int32_t* indices;
  const float* weights;
  uint32_t* counts;    ///< by expert
  uint32_t* starts;    ///< the same
  uint32_t* ordinals;  ///< by slot
  std::byte* by_token;
  std::byte* sorted;
};

/// Moves runs of rows from the order of their senders to that of their experts, or back.
struct Regrouping {
  const uint32_t* from_starts;  ///< ascending, and one more for the end
  const uint32_t* to_starts;
  uint32_t runs;
  uint32_t row_bytes;
  std::byte* by_sender;
  std::byte* by_expert;
  bool back;
};

enum class BenchKernel : uint8_t {
  ResidualNorm,
  CheckedPut,
  UncheckedPut,
  WindowAllReduce,  ///< the example's
  CountSlots,       ///< this and the next three take a Permutation
  FindStarts,
  Permute,
  Unpermute,
  Regroup,
};

/// Null in a build without a GPU backend.
const void* bench_kernel(BenchKernel which, rfDataType_t type = rfBfloat16);

}  // namespace rf::bench
