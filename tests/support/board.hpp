// Memory that a test and its ranks share, so that they agree without the library under test.
// Every atomic here is sequentially consistent; plain fields are written before a meeting and read
// after it.
#pragma once

#include <ringfence/ringfence.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace rf::test {

inline constexpr int kMostRanks = 128;

struct Board {
  struct Seat {
    std::atomic<uint64_t> meetings{0};
    std::atomic<bool> absent{false};  ///< meetings no longer wait for it
    std::atomic<bool> doomed{false};  ///< its process is meant to die
    std::atomic<pid_t> process{0};
  };

  std::array<Seat, kMostRanks> seats;
  std::atomic<uint32_t> doorbell{0};  ///< a futex, for those who wait at a meeting
  std::atomic<uint64_t> progress{0};  ///< stands still if the job is stuck
  std::atomic<bool> failed{false};
  std::array<std::byte, sizeof(rfUniqueId)> shared{};
  std::array<std::atomic<int64_t>, 4> notes{};  ///< for tests to use as they like
  std::array<std::atomic<uint64_t>, 4096> digests{};

  /// Counts an arrival of ranks [first, first + count), and waits for the rest of `ranks`.
  void meet(int first, int count, int ranks);
  void excuse(int rank);
};

/// Mapped by the first call, which comes before the first fork.
Board& board();

/// The same clock in every process.
int64_t milliseconds_now();
void sleep_milliseconds(int64_t milliseconds);

}  // namespace rf::test
