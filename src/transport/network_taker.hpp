// Lets a CPU rank use a message where the network delivered it, which saves the copy to its slot.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rf {

class Taker {
 public:
  struct Part {
    int peer;
    uint32_t queue;
    uint32_t message;
    uint32_t offset;
    std::span<const std::byte> bytes;  ///< at any alignment, and valid only during the call
  };

  /// Returns false to have the part put in its slot. Either way the message counts as filled once
  /// all its parts have come. Must not call the network.
  virtual bool take(const Part& part) noexcept = 0;

 protected:
  ~Taker() = default;
};

}  // namespace rf
