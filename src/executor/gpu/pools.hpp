// Memory for what kernels read besides their arguments: programs, and lists of transfers or Works.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "executor/gpu/work.hpp"
#include "executor/programs.hpp"
#include "platform/gpu.hpp"

namespace rf {

/// Hands out parts of slabs and never takes one back. The first slab is made at once, and is enough
/// for ordinary use, so that calls don't allocate.
class Slabs {
 public:
  using Allocate = gpu::Memory (*)(size_t);
  explicit Slabs(Allocate allocate);
  std::byte* take(size_t bytes);
  [[nodiscard]] size_t bytes() const { return total_; }

 private:
  void grow(size_t least);

  Allocate allocate_;
  std::vector<gpu::Memory> slabs_;
  size_t left_ = 0;
  size_t total_ = 0;
};

class ProgramPool {
 public:
  /// Copies the code to the device, behind what `stream` holds.
  void upload(Code& code, gpu::StreamRef stream);
  [[nodiscard]] size_t device_bytes() const { return device_.bytes(); }

 private:
  Slabs pinned_{gpu::allocate_pinned};
  Slabs device_{gpu::allocate};
};

class Lists {
 public:
  /// It is used again once all its readers have finished, unless a graph keeps it.
  kernels::List* take(size_t items, size_t item_bytes, uint32_t readers, bool for_graph);

 private:
  Slabs pinned_{gpu::allocate_pinned};
  std::array<std::deque<kernels::List*>, 64> lent_;  ///< by the logarithm of their size
};

}  // namespace rf
