// Memory as one UCX worker knows it, and the key by which a peer writes to it.
#pragma once

#include <memory>
#include <span>

#include "base/wire.hpp"
#include "transport/network/gpu_copier.hpp"
#include "transport/network/ucx_library.hpp"

namespace rf {

/// The UCX memory type of the GPU's memory, or of the host's.
ucs_memory_type_t ucx_memory_type(bool on_gpu);

class Registration {
 public:
  Registration() = default;
  /// Without a context nothing is registered, which serves active messages. Throws if the adapter
  /// refuses the memory.
  Registration(ucp_context_h context, std::span<std::byte> memory, bool on_gpu);
  /// Memory of a GPU that only the copier reaches.
  Registration(std::span<std::byte> memory, std::shared_ptr<GpuCopier> copier);

  [[nodiscard]] bool by_copies() const { return copier_ != nullptr; }
  [[nodiscard]] GpuCopier& copier() const { return *copier_; }
  [[nodiscard]] std::span<std::byte> memory() const { return memory_; }
  [[nodiscard]] bool on_gpu() const { return on_gpu_; }
  [[nodiscard]] ucp_mem_h handle() const { return handle_.get(); }
  /// What a WindowKey is made from; empty if nothing is registered.
  [[nodiscard]] const Bytes& packed_key() const { return packed_key_; }

 private:
  std::span<std::byte> memory_;
  bool on_gpu_ = false;
  std::shared_ptr<ucp_mem> handle_;
  Bytes packed_key_;
  std::shared_ptr<GpuCopier> copier_;
};

/// A peer's Registration.
struct WindowKey {
  WindowKey() = default;
  WindowKey(ucp_ep_h endpoint, std::span<const std::byte> packed);

  uint64_t base = 0;
  uint64_t bytes = 0;
  bool on_gpu = false;
  std::shared_ptr<ucp_rkey> handle;
};

}  // namespace rf
