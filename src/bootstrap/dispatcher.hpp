// The mesh's thread, and the queues and handlers that it delivers to.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "bootstrap/connections.hpp"
#include "bootstrap/mesh.hpp"

namespace rf {

class Dispatcher {
 public:
  /// It takes its thread and descriptors at once, while a failure can still be told at the meeting,
  /// but serves nobody before `set_roster`.
  Dispatcher(Listener listener, int rank, int ranks);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(roster_.size()); }
  /// Throws for a rank out of range.
  [[nodiscard]] const Member& member(int rank) const;

  /// A first one may have only rank 0 and this rank filled in. No other call may be running.
  void set_roster(std::vector<Member> roster);
  void set_timeout(double seconds);
  void connect(std::span<const int> peers, const Deadline& deadline);
  void send(int peer, Parcel parcel);
  Message receive(int peer, Topic topic, const Deadline& deadline);
  void on_message(Topic topic, std::function<void(Message)> handler);
  void on_loss(std::function<void(const Mesh::Loss&)> handler);
  void on_breakdown(std::function<void(const Error&)> handler);
  std::optional<Mesh::Loss> loss(int peer);
  std::optional<Address> route(int peer);

  /// Sees to it that the loss of `peers` is noticed.
  void watch(std::span<const int> peers);
  struct Delivery {
    std::vector<Message> messages;
    std::vector<Mesh::Loss> losses;  ///< none of their messages is still to come
  };
  /// Takes the Kind::Gather messages with `key`, drops those of earlier calls with its list, and
  /// adds all but the first `losses_seen` losses. If there is nothing, it waits for something, at
  /// most for Deadline::kPollInterval.
  Delivery collect(GatherKey key, size_t losses_seen);

 private:
  static constexpr size_t kTopics = static_cast<size_t>(Topic::Symmetric) + 1;

  struct Letter {
    uint64_t number;  ///< in order of arrival
    Message message;
  };
  using Lock = std::unique_lock<std::mutex>;

  void run();
  void serve();
  void break_down(const Error& error);
  bool want_in_turn(int peer);
  void file(Connections::News news);
  void expel(int peer, const std::string& cause);
  bool deliver_one();
  Message take(std::deque<Letter>& queue, const std::deque<Letter>::iterator& letter);
  void require_peer(int peer) const;
  void require_running() const;

  std::vector<Member> roster_;
  const int rank_;
  Doorbell doorbell_;

  /// Held while a handler runs, and taken before `mutex_`. A handler may replace itself.
  std::recursive_mutex handler_mutex_;
  std::array<std::function<void(Message)>, kTopics> handlers_;
  std::function<void(const Mesh::Loss&)> loss_handler_;
  std::function<void(const Error&)> breakdown_handler_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Connections connections_;
  std::array<std::deque<Letter>, kTopics> queues_;
  std::multimap<GatherKey, Message> gathered_;  ///< each key's in order of arrival
  std::map<int, size_t> queued_bytes_;
  uint64_t letters_ = 0;
  std::map<int, Mesh::Loss> losses_;
  std::vector<int> lost_;    ///< in order of loss
  size_t reported_ = 0;      ///< of those, to the handler
  bool delivering_ = false;  ///< handlers may not yet have had all that was filed
  std::optional<Clock::time_point> leave_by_;
  bool met_ = false;
  bool closed_ = false;  ///< the thread has ended
  std::optional<Error> breakdown_;

  std::thread thread_;
};

}  // namespace rf
