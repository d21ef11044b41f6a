// The side of a job that runs the ranks.
#pragma once

#include <array>
#include <cstdint>

#include "support/job.hpp"

namespace rf::test {

/// One packet from a worker to the test's process.
struct Report {
  enum class Kind : uint8_t { Failure, Skip, Done };
  Kind kind = Kind::Done;
  int line = 0;
  std::array<char, 256> file{};
  std::array<char, 4096> message{};
};

/// Runs the ranks that fall to worker `index`, and waits for them.
void perform(const Job& job, int index);

/// Performs the jobs that arrive on `socket`, and exits when it closes.
[[noreturn]] void serve(int socket, int index);

/// Fails the test from code that doesn't include GoogleTest.
void report_failure(const char* what, const char* detail) noexcept;

}  // namespace rf::test
