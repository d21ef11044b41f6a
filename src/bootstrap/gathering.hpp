// One all-gather among some ranks of a mesh. The first member collects the values, so it alone
// knows who is missing, and tells the others. The result goes down a tree, so that no member sends
// it more than a few times; the first member stands in for one that drops out of the tree.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "bootstrap/dispatcher.hpp"

namespace rf {

class Gathering {
 public:
  using Key = GatherKey;
  /// Follows the key in each message.
  enum class Step : uint8_t { Value, Values, Received, Expired, Verdict, Void };

  Gathering(Dispatcher& dispatcher, std::span<const int> members, Key key, const Deadline& deadline,
            bool retried = false);

  /// Empty if this attempt doesn't count: see Occasion::retried.
  std::optional<std::vector<Bytes>> run(const Bytes& value);

  // The second half alone, for values that the first member has already. It calls `hand_out`, and
  // the others call `await_values` and then `pass_on`.
  void hand_out(const std::vector<Bytes>& values);
  std::optional<std::vector<Bytes>> await_values();
  void pass_on();

 private:
  using Places = std::unordered_map<int, size_t>;  ///< in `members_`, by rank

  std::optional<std::vector<Bytes>> collect_values(const Bytes& value);
  [[noreturn]] void time_out(const Places& missing, double seconds);
  void pack(const std::vector<Bytes>& values);
  void unpack(Reader& reader, const Bytes& body, std::vector<Bytes>& values);
  void send_values(int peer);

  [[nodiscard]] Places other_places() const;
  [[nodiscard]] std::span<const int> children(size_t place) const;
  [[nodiscard]] int parent(size_t place) const { return members_[(place - 1) / kFanOut]; }
  [[nodiscard]] Writer begin(Step step) const;
  void send_to_others(Bytes body);
  /// This call's new messages and the new losses.
  Dispatcher::Delivery collect();
  /// Asks the deadline. If its check throws, the others are told.
  bool expired();
  /// Tells the others of the exception being handled, and throws it on.
  [[noreturn]] void give_up();
  [[noreturn]] void fail_all(const Error& error);

  Dispatcher& dispatcher_;
  std::span<const int> members_;
  size_t place_;
  Key key_;
  const Deadline& deadline_;
  bool retried_;
  size_t losses_seen_ = 0;
  std::vector<std::shared_ptr<const Bytes>> batches_;  ///< the result, as it travels
};

}  // namespace rf
