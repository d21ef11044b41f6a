// What the tests of the stages share: their setups, and arrays of doubles in a rank's memory.
#pragma once

#include <functional>
#include <vector>

#include "faults/faults.hpp"
#include "support/random.hpp"
#include "support/reference.hpp"

namespace rf::test {

using Doubles = std::vector<double>;

std::vector<Setup> stage_setups(bool (*fits)(const Setup&) = nullptr);

/// Elements between guard bytes, which `read` checks.
class Array {
 public:
  Array() = default;
  Array(const Rank& rank, std::byte* data, rfDataType_t type, size_t count);

  template <class T = void>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  void write(const Doubles& values) const;
  [[nodiscard]] Doubles read() const;
  /// Of its bits.
  [[nodiscard]] uint64_t digest() const;

  static constexpr size_t kGuard = 32;

 private:
  [[nodiscard]] std::vector<std::byte> bytes() const;

  const Rank* rank_ = nullptr;
  std::byte* data_ = nullptr;
  rfDataType_t type_ = rfFloat32;
  size_t count_ = 0;
};

/// Cuts Arrays from a rank's arena, or from an allocation if they need more.
class Shelf {
 public:
  explicit Shelf(const Rank& rank, size_t bytes = 0);
  /// It starts `skew` elements after a multiple of 256 bytes.
  Array take(rfDataType_t type, size_t count, size_t skew = 0);
  Array take(rfDataType_t type, const Doubles& values, size_t skew = 0);

 private:
  const Rank* rank_;
  std::shared_ptr<void> allocation_;
  std::byte* next_;
  std::byte* end_;
};

/// Values of the type, the same wherever the seed is. Runs of them are ordinary, zero, subnormal or
/// tiny, and a few are outliers.
Doubles awkward_values(rfDataType_t type, size_t count, uint64_t seed);
double least_subnormal(rfDataType_t type);
/// The most by which rounding to the type changes a normal value, relative to it.
double unit_roundoff(rfDataType_t type);

using EachRank = std::function<rfResult_t(size_t slot, const Member& me)>;
/// Makes a call on each of this thread's ranks, in a group if there are several.
void enqueue(Comm& comm, const EachRank& call);
/// The same, and waits for it to succeed.
void complete(Comm& comm, const EachRank& call);
/// Captures the calls of a thread's one rank. The result replays them, and waits.
std::function<void()> capture(Comm& comm, const std::function<void()>& calls);

/// Expects every rank of the communicator to have the same word. One is given for each member.
void expect_same_on_all_ranks(Comm& comm, const std::vector<uint64_t>& words);

/// After a call that fails on all ranks, at once or as it runs: `culprit` has `code`, and every
/// rank's message has the facts.
void expect_failure(const Rank& me, rfComm_t comm, rfResult_t result, int culprit, rfResult_t code,
                    const Facts& facts);

}  // namespace rf::test
