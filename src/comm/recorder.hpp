// The flight recorder: each rank's last calls, and how they are shown after a failure.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "executor/signature.hpp"

namespace rf {

struct RecordedCall {
  /// Among the collectives; 0 for a send or a receive, whose root is its peer.
  uint64_t number = 0;
  Signature signature;
};

struct Record {
  std::vector<RecordedCall> calls;  ///< oldest first
  std::string waits;  ///< what its process is stalled in, on this communicator and on others
};

/// One thread adds; any may read, and at worst sees the oldest entry half replaced.
class Recorder {
 public:
  static constexpr size_t kCalls = 8;

  void add(const RecordedCall& call);
  /// Forgets the latest `calls`, which leaves that many `collectives`.
  void take_back(uint64_t calls, uint64_t collectives);
  [[nodiscard]] uint64_t collectives() const {
    return collectives_.load(std::memory_order_relaxed);
  }
  /// Says that a call is stalled, as in "AllReduce #3 (8 x int32, sum) for rank 1". It is
  /// forgotten soon unless it is said again.
  void note_wait(uint64_t communicator, int rank, const std::string& what) const;
  [[nodiscard]] Record read(uint64_t communicator) const;

 private:
  std::array<std::array<std::atomic<uint64_t>, 3>, kCalls> calls_{};
  std::atomic<uint64_t> added_{0};
  std::atomic<uint64_t> collectives_{0};
};

/// Groups the ranks by their last call, so that those that are behind stand out.
std::string summarize(const std::map<int, Record>& records, std::span<const int> silent);

/// Writes ringfence-COMMUNICATOR-rankN.json. A failure to do so is logged, not thrown.
void dump_records(const std::string& directory, uint64_t communicator, int rank, const Error& error,
                  const std::map<int, Record>& records, std::span<const int> silent,
                  std::span<const int> lost);

}  // namespace rf
