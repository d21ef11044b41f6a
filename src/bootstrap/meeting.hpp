// One rendezvous, as its server sees it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "bootstrap/channel.hpp"
#include "bootstrap/listener.hpp"
#include "bootstrap/poll_set.hpp"

namespace rf {

/// How long the rank of the serving process stays for latecomers to learn why the meeting failed.
inline constexpr std::chrono::seconds kLatecomerWait{2};

class Meeting {
 public:
  explicit Meeting(Listener listener) : listener_(std::move(listener)) {}

  void watch(Poller& poller) const;
  void serve(const Poller& poller);
  /// Tells every rank, now and as it comes, unless the meeting has an outcome already.
  void fail(const Error& error);
  /// The same, for a rank that has failed before it could join.
  void excuse(const Claim& claim, const Error& error);

  [[nodiscard]] bool used() const { return came_ > 0; }
  [[nodiscard]] bool over() const;

 private:
  struct Visitor {
    Channel channel;
    std::optional<Claim> claim;
  };

  void admit(const Poller& poller);
  void count(const Claim& claim);
  void tend(Visitor& visitor);
  /// After any reading or writing.
  void await(uint32_t key, const Visitor& visitor);
  void hear(Visitor& visitor, const Frame& frame);
  void enrol(Visitor& visitor, const Bytes& body);
  void conclude(Parcel outcome, Clock::duration linger);
  [[nodiscard]] Parcel outcome_for(const Claim& claim) const;
  [[nodiscard]] std::vector<int> missing() const;

  Listener listener_;
  std::map<uint32_t, Visitor> visitors_;  ///< by order of arrival
  uint32_t arrivals_ = 0;
  PollSet waits_;
  std::set<uint32_t> unflushed_;
  std::optional<Claim> first_;
  std::map<int, Member> members_;
  int came_ = 0;
  int expected_ = 0;
  std::optional<Parcel> outcome_;
  Clock::time_point concluded_;
  Clock::time_point open_until_;  ///< for latecomers to learn why it failed
};

}  // namespace rf
