// One worker's end of a network connection: turns requests into RDMA writes and active messages,
// and applies those that arrive. Its Worker serializes all calls.
//
// A signal always travels as an active message. After an RDMA write it is sent only once the write
// has completed at the peer, so no order between the two is assumed.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "base/deadline.hpp"
#include "transport/network/envelope.hpp"
#include "transport/network/pool.hpp"
#include "transport/network/receiver.hpp"
#include "transport/network/registration.hpp"

namespace rf {

class Worker;

/// What the peer's end needs, to reach this one.
struct EndpointInfo {
  Bytes address;
  Bytes slots_key;
};

class UcxEndpoint {
 public:
  /// It receives from now on. `secret` marks the peer's messages.
  UcxEndpoint(Worker& worker, int peer, const ConnectionMemory& memory, uint64_t secret,
              uint32_t start);

  [[nodiscard]] int peer() const { return peer_; }
  [[nodiscard]] const Registration& slots() const { return slots_; }
  [[nodiscard]] ucp_ep_h handle() const { return handle_; }
  void connect(ucp_ep_h handle, uint64_t peers_secret, const Bytes& slots_key);
  /// What the peer has sent is still applied, since it may have left without a receipt.
  void stop_sending() { closed_ = true; }
  /// Sends and applies nothing more.
  void close() { closed_ = deaf_ = true; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// Before the worker ends.
  void drop_keys() { keys_.clear(); }

  // These throw if this rank or the peer has broken the rules.

  void add(const NetworkRequest& request);
  /// Sends all that can go now. Returns whether it must be called again even if nothing happens.
  /// Sets `flushed` if it has completed a flush.
  bool pump(bool& flushed);
  /// `header` starts with an Envelope. Returns whether it wrote to the inbox.
  bool receive(std::span<const std::byte> header, std::span<const std::byte> payload,
               Receiver* receiver);
  /// Applies what `receive` had to put aside, as far as it is in turn.
  bool catch_up();

  [[nodiscard]] bool has_payload_to_send() const {
    return sent_ < operations_.size() && operations_.back().bytes != 0;
  }
  /// Returns false if there is no need, or it has asked already.
  bool ask_receipt();
  /// The peer has every put and header.
  [[nodiscard]] bool confirmed() const {
    return closed_ || (sent_ == operations_.size() && !awaits_receipt_);
  }

  /// The kernel or the adapter has them.
  [[nodiscard]] bool handed_over() const { return closed_ || operations_.empty(); }

  bool listed = false;  ///< the worker's: it is among those to pump

 private:
  /// An active message, and the RDMA write before it if there is one.
  struct Operation {
    UcxEndpoint* owner = nullptr;
    WireHeader header;
    const std::byte* source = nullptr;
    std::shared_ptr<Bytes> copied;  ///< holds the source, if that was on a GPU out of UCX's reach
    uint32_t bytes = 0;
    bool source_on_gpu = false;
    ucp_mem_h source_handle = nullptr;
    bool writes = false;  ///< by RDMA
    Store flushed;        ///< if it has one, it sends nothing
    uint32_t unfinished = 0;
  };
  /// One outside the sequence.
  struct Aside {
    Operation operation;
    Bytes payload;
    bool sent = false;
  };
  struct KnownKey {
    uint32_t generation = 0;
    WindowKey key;  ///< without a handle while it is being asked for
  };
  struct Credit {
    uint32_t latest;
    uint32_t sent;
  };
  struct Stashed {
    Bytes header;
    Bytes payload;
  };

  Operation& new_operation();
  /// The last one, if it hasn't gone yet and has room for that many Stores; else a new one.
  Operation& operation_with_room(size_t stores, bool for_payload);
  void add_put(const NetworkRequest& request);
  void add_aside(Envelope::Kind kind, uint64_t target, Bytes payload);
  [[nodiscard]] bool credit_is_urgent() const;
  void attach_credits(WireHeader& header);
  bool hail();
  void send_what_can_go();
  const WindowKey* find_key(uint64_t target);
  bool start_write(Operation& operation);
  void send(Operation& operation);
  void track(Operation& operation, void* request);
  static ucp_request_param_t parameters_for(Operation& operation);

  void apply(const Envelope& envelope, std::span<const std::byte> header,
             std::span<const std::byte> payload, Receiver* receiver);
  void place(uint64_t target, std::span<const std::byte> bytes, Receiver* receiver);
  void store(const Store& store) const;
  [[nodiscard]] const Registration* own_window(uint64_t where) const;

  Worker& worker_;
  int peer_;
  const ConnectionMemory& memory_;
  Registration slots_;
  uint64_t secret_;
  uint32_t start_;
  uint64_t peers_secret_ = 0;
  ucp_ep_h handle_ = nullptr;
  Clock::time_point connected_at_;
  bool hailed_ = false;  ///< see `hail`
  bool heard_ = false;
  bool used_ = false;
  bool closed_ = false;  ///< for sending
  bool deaf_ = false;

  std::deque<Operation> operations_;  ///< UCX holds pointers to those that have been started
  size_t started_ = 0;
  size_t sent_ = 0;
  std::list<Aside> asides_;
  std::map<uint32_t, KnownKey> keys_;   ///< by window; kMaxWindows stands for the slots
  std::map<uint32_t, Credit> credits_;  ///< by queue
  uint32_t sequence_ = 0;
  uint32_t last_news_ = 0;  ///< `sequence_` after the latest put or header
  bool awaits_receipt_ = false;
  bool asked_receipt_ = false;

  uint32_t received_ = 0;
  std::map<uint32_t, Stashed> stash_;  ///< by sequence
};

}  // namespace rf
