// A plain sum of int32, for tests that bring their own buffers.
#pragma once

#include <ringfence/ringfence.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "support/comm.hpp"

namespace rf::test {

struct Sum {
  const Rank& rank;
  rfComm_t comm;
  void* send;
  void* recv;
  size_t count;
  uint32_t salt = 0;                  ///< another gives other elements
  rfCommInfo_t info = info_of(comm);  ///< asked once, since a test may abort the communicator

  /// Writes this rank's elements.
  void load() const;
  /// Makes the all-reduce and waits: the error of the call, or else of the communicator.
  [[nodiscard]] rfResult_t call() const;
  /// Empty if `recv` holds the sum.
  [[nodiscard]] std::string verdict() const;
  /// All three. Ends the rank's body with a failure unless the sum is right.
  void check() const;
};

/// A sum on buffers at the start of the rank's arena.
Sum sum_in_arena(const Rank& rank, rfComm_t comm, size_t count, Memory memory = Memory::Plain);

/// Waits for the call that returned `result`: that, or else the communicator's error.
rfResult_t outcome(const Rank& rank, rfComm_t comm, rfResult_t result);

}  // namespace rf::test
