// One end of a link, used as an executor would use it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/wire.hpp"
#include "transport/inbox.hpp"

namespace rf::test {

/// Message `number` of a queue: its length is awkward, and all its bytes depend on both.
Bytes sample_message(const InboxLayout& layout, uint32_t queue, uint32_t number);

class End {
 public:
  explicit End(const InboxLayout& layout, bool pairs_only = false);

  std::byte* in() { return reinterpret_cast<std::byte*>(in_.data()); }
  std::byte* out() { return reinterpret_cast<std::byte*>(out_.data()); }
  [[nodiscard]] size_t bytes() const { return in_.size() * sizeof(CallHeader); }

  /// Returns false if there is no room.
  bool send(uint32_t queue, const Bytes& message);
  std::optional<Bytes> receive(uint32_t queue);
  void post(HeaderKind kind, uint64_t content);
  /// The content of the peer's next header, if it is whole.
  std::optional<uint64_t> read(HeaderKind kind);

  /// Moves `count` sample messages each way on every queue, as far as it can without waiting, and
  /// throws if one is wrong. Returns whether all have moved.
  bool exchange(uint32_t count);

 private:
  InboxLayout layout_;
  std::vector<CallHeader> in_;  // for their alignment
  std::vector<CallHeader> out_;
  std::vector<uint32_t> sent_;
  std::vector<uint32_t> received_;
  std::array<uint64_t, kHeaderKinds> posted_{};
  std::array<uint64_t, kHeaderKinds> read_{};
};

}  // namespace rf::test
