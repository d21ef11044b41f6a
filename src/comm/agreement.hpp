// Agreement among the ranks that are alive, as ULFM's MPI_Comm_agree, whoever dies meanwhile.
//
// The lowest rank that nobody suspects leads. It collects votes, proposes, and decides once every
// rank that it doesn't suspect has accepted. So when any rank has decided, all others hold that
// proposal, and a later leader proposes it again. A suspicion is permanent and travels with every
// message, and a rank that hears of itself is out: that makes even a wrong one true.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "comm/health.hpp"

namespace rf {

class Agreement {
 public:
  struct Decision {
    uint32_t flags = 0;
    std::set<int> lost;
  };

  /// From now on the mesh's thread answers for this rank. `neighbours` are connected.
  Agreement(Mesh& mesh, Health& health, std::vector<int> neighbours, double timeout_seconds);
  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;
  ~Agreement();

  /// Every live rank calls, one call at a time, and gets the same decision: the AND of the flags,
  /// and the ranks that have died, left, fallen silent or not called within the timeout. `check`
  /// may throw to give up. Throws if the others have gone on without this rank.
  Decision agree(uint32_t flags, const std::function<void()>& check);

  /// Agreements so far.
  [[nodiscard]] uint64_t round() const;
  /// Whether a peer is known to have begun the next one with no flag set.
  [[nodiscard]] bool vetoed() const;

 private:
  enum class Step : uint8_t { Ping, Pong, Vote, Proposal, Accepted, Decided };
  struct Proposal {
    int proposer = -1;  ///< negative: there is none
    Decision decision;
  };
  /// Time in which this process ran, so that one that was stopped doesn't blame its peers.
  using Age = Clock::duration;
  struct Peer {
    bool absent = false;  ///< it is alive, but hasn't called in time
    bool voted = false;
    bool accepted = false;
    std::optional<Age> asked;  ///< since when it owes an answer
    std::optional<Age> next_ping;
  };
  struct Round {
    std::optional<uint32_t> own_flags;  ///< once this rank has entered
    uint32_t flags = UINT32_MAX;        ///< of the votes so far
    int voted_to = -1;
    bool vetoed = false;
    Proposal proposal;  ///< the latest leader's that this rank knows
    std::map<int, Peer> peers;
  };

  void hear(const Message& message);
  /// Does what can be done now, and returns the ranks that it waits for.
  std::vector<int> advance();
  std::vector<int> lead();
  void watch(std::span<const int> awaited, Age age);
  void decide();
  void send(int peer, Step step) const;
  [[nodiscard]] Bytes encode(Step step) const;
  [[nodiscard]] std::vector<int> trusted_peers() const;

  Mesh& mesh_;
  Health& health_;
  std::vector<int> neighbours_;
  Age longest_absence_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t round_ = 0;
  Round current_;
  Decision decided_;  ///< in the round before
  std::set<int> suspects_;
  std::optional<int> expelled_by_;
};

}  // namespace rf
