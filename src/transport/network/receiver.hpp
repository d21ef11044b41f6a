// Lets a CPU rank use a message where TCP delivered it, which saves the copy to its slot.
#pragma once

#include <cstddef>
#include <span>

namespace rf {

class Receiver {
 public:
  /// `bytes` belong at `offset` in the slots of the connection with `peer`. They have any alignment
  /// and last only during the call. Returns false to have them put there. Must not call the
  /// network.
  virtual bool take(int peer, size_t offset, std::span<const std::byte> bytes) noexcept = 0;

 protected:
  ~Receiver() = default;
};

}  // namespace rf
