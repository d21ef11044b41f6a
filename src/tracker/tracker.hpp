// Turns pointers into checked spans, by asking the driver or the kernel at every call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/types.hpp"

namespace rf {

/// What is known of the allocation or mapping that holds an address.
struct PointerInfo {
  rfMemoryKind_t kind = rfMemoryUnmapped;
  int device = kHost;  ///< the owner
  std::byte* base = nullptr;
  size_t bytes = 0;
  /// Differs between two allocations that had the same address. 0 where that cannot be known.
  uint64_t id = 0;
  bool readable = false;
  bool writable = false;
  /// Ordinary device memory: it can be exported, and enabling peer access makes it reachable.
  bool exportable = false;
};

/// Starts no GPU runtime that the process hasn't started.
PointerInfo describe_pointer(const void* pointer);

/// Bytes that one rank's device can touch. Only a Tracker makes a span that isn't empty.
class CheckedSpan {
 public:
  CheckedSpan() = default;

  /// The address as that device sees it.
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  /// Of the first byte.
  [[nodiscard]] const PointerInfo& allocation() const { return allocation_; }
  /// Throws rfInternalError unless the part lies inside.
  [[nodiscard]] CheckedSpan part(size_t offset, size_t bytes) const;

 private:
  friend class Tracker;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  PointerInfo allocation_;
};

enum class Use : uint8_t { Read, Write };

class AddressSpace;

class Tracker {
 public:
  /// Checks for a rank on that GPU, or on kHost.
  explicit Tracker(int device);

  /// Throws rfInvalidBuffer, with a text that starts with `argument` ("sendbuff") and gives the
  /// cause and the remedy. Zero bytes always pass. The rank's device is current. Thread-safe.
  [[nodiscard]] CheckedSpan check(const char* argument, const void* pointer, size_t bytes,
                                  size_t alignment, Use use) const;

 private:
  int device_;
  std::shared_ptr<const AddressSpace> address_space_;  ///< for a host rank
};

}  // namespace rf
