// One all-gather among some ranks of a mesh. The first member collects the values and hands them
// out, so it alone knows who is missing, and tells the others.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bootstrap/dispatcher.hpp"

namespace rf {

class Gathering {
 public:
  /// Names one call, whatever else each member has taken part in.
  struct Key {
    uint64_t list = 0;   ///< a hash of the members
    uint64_t count = 0;  ///< of earlier calls with that list
  };
  /// Follows the key in each message.
  enum class Step : uint8_t { Value, Values, Received, Expired, Verdict };

  Gathering(Dispatcher& dispatcher, std::span<const int> members, Key key, const Deadline& deadline)
      : dispatcher_(dispatcher), members_(members), key_(key), deadline_(deadline) {}

  std::vector<Bytes> run(const Bytes& value);

 private:
  std::vector<Bytes> collect_values(const Bytes& value);
  void hand_out(const std::vector<Bytes>& values);
  std::vector<Bytes> follow(const Bytes& value);

  [[nodiscard]] Writer begin(Step step) const;
  void send_to_others(Bytes body);
  /// This call's messages, without their key. Those of earlier calls with the list are dropped.
  Dispatcher::Delivery collect();
  /// Asks the deadline. If its check throws, the others are told.
  bool expired();
  [[noreturn]] void fail_all(const Error& error);

  Dispatcher& dispatcher_;
  std::span<const int> members_;
  Key key_;
  const Deadline& deadline_;
};

}  // namespace rf
