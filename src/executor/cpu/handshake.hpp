// What a CPU rank settles with its neighbours in each collective: that their calls match, whether
// buffers are used zero-copy, and when nobody uses them any more.
#pragma once

#include <vector>

#include "executor/call_header.hpp"
#include "executor/cpu/attempt.hpp"
#include "executor/executor.hpp"

namespace rf::cpu {

class Handshake {
 public:
  struct PeerBuffers {
    std::byte* input = nullptr;
    std::byte* output = nullptr;
  };

  Handshake(const ExecutorSetup& setup, const Port& port);

  /// Posts the call's headers, and offers its buffers if it can. The job outlives the call.
  void begin(const Job& job);
  /// This rank offers its buffers, and no peer is known not to.
  [[nodiscard]] bool zero_copy() const { return entered_; }
  /// To its peers on other nodes.
  [[nodiscard]] bool offers_output() const { return remote_offer_ != locator::kStaged; }
  /// Once the headers are checked: the output of that peer, if both ranks have offered theirs.
  [[nodiscard]] uint64_t remote_output(uint32_t link) const {
    return offers_output() ? offers_[link].remote() : locator::kStaged;
  }

  // Each of these three returns whether it is through. If not, `attempt` says why.

  /// Compares every neighbour's header with this rank's.
  bool check_headers(Attempt& attempt) { return unheard_.empty() || hear(attempt); }
  /// For a rank that offers its buffers: settles `zero_copy`, and finds the peers' `buffers`.
  bool enter(Attempt& attempt);
  /// After `leave`: waits until no peer uses this rank's buffers.
  bool await_peers(Attempt& attempt) {
    return !entered_ || await_presence(presence::done(number_), attempt);
  }

  [[nodiscard]] const PeerBuffers& buffers(uint32_t link) const { return buffers_[link]; }
  /// Says that this rank no longer uses its peers' buffers.
  void leave() {
    if (entered_) say(presence::done(number_));
  }
  /// Gives the call up. Repeat it until it returns true: no peer touches the buffers any more.
  bool quit();

  void set_window(uint32_t link, uint32_t window, const Window& mapped);
  [[nodiscard]] FaultReport fault(Fault kind, int peer, const Signature& theirs = {}) const;
  /// See Stage::header_follows.
  void share_number() { ++shared_numbers_; }

 private:
  bool hear(Attempt& attempt);
  void say(uint64_t presence);
  bool await_presence(uint64_t wanted, Attempt& attempt);
  [[nodiscard]] uint64_t& presence_in(std::byte* inbox) const;
  std::byte* resolve(uint32_t link, uint64_t where, uint64_t bytes);

  ExecutorSetup setup_;
  std::span<const Connection> connections_;
  std::span<const Connection> local_;
  const Port& port_;
  std::vector<Window> windows_;
  uint64_t number_;
  uint64_t shared_numbers_ = 0;

  const Job* job_ = nullptr;
  bool entered_ = false;
  uint64_t remote_offer_ = locator::kStaged;
  std::vector<uint32_t> unheard_;  ///< links whose header hasn't been compared yet
  std::vector<Offer> offers_;
  std::vector<PeerBuffers> buffers_;
};

}  // namespace rf::cpu
