// Memory that holds inboxes, on the host or on a GPU, and the ways in which a peer gets at it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/shared_memory.hpp"
#include "platform/gpu.hpp"
#include "transport/inbox.hpp"

namespace rf {

class Arena {
 public:
  explicit Arena(SharedMemory memory) : host_(std::move(memory)), bytes_(host_.size()) {}
  Arena(gpu::Memory memory, size_t bytes) : device_(std::move(memory)), bytes_(bytes) {}

  /// Its address for a rank on `device`, which is current. Pins host memory if need be.
  std::byte* address(int device);
  [[nodiscard]] size_t size() const { return bytes_; }
  [[nodiscard]] const SharedMemory& host() const { return host_; }

  /// Ranks of one process share the Arena itself, so it lives as long as any of them uses it. The
  /// token finds it for as long as the returned pointer, or one found by the token, lives.
  static std::shared_ptr<Arena> publish(std::unique_ptr<Arena> arena, uint64_t& token);
  static std::shared_ptr<Arena> find(uint64_t token);

 private:
  SharedMemory host_;
  std::mutex pinning_;
  gpu::Memory device_;  // after host_, so that it is unpinned before it is unmapped
  size_t bytes_;
};

/// Reads and writes memory as a rank's device does: with a kernel, or with the CPU.
class Hand {
 public:
  explicit Hand(int device);

  /// Word i becomes first + i * step. Done once `finish` returns.
  void fill(std::byte* at, size_t bytes, uint64_t first, uint64_t step = 0,
            uint32_t* flush = nullptr) const;
  void finish() const;
  /// Between the device and the host. Done when it returns.
  void copy(void* to, const void* from, size_t bytes) const;
  [[nodiscard]] bool holds(const std::byte* at, size_t bytes, uint64_t first, uint64_t step) const;
  /// Prepares `count` adjacent inboxes in device memory.
  void initialize_inboxes(std::byte* at, size_t count, const InboxLayout& layout) const;

 private:
  gpu::Stream stream_;
};

}  // namespace rf
