// Runs a test's body on several ranks.
//
// Ranks run in worker processes, so a crash or a hang fails one test, and the test's own process
// never touches the GPU. Workers are kept from test to test, because a GPU context takes a second
// to make. A body is therefore copied to them as bytes: it captures plain values and static text,
// and nothing by reference. Its assertions, skips and exceptions reach GoogleTest.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "support/options.hpp"
#include "support/rank.hpp"

namespace rf::test {

struct Job {
  Setup setup;
  std::array<char, 1024> environment{};  ///< NAME=value, each ended by a zero
  std::array<std::byte, 256> body{};
  void (*call)(const std::byte* body, Team team) = nullptr;
};

/// NAME=value. RINGFENCE_KNOBS adds to what the test program was given.
using Environment = std::initializer_list<std::string>;

void run_job(Job job, Environment environment);
/// The workers exit as programs do, and must do so cleanly.
void dismiss_all();

/// `body` takes a Team, or a Rank if it needs a thread for each.
template <class Body>
void run_ranks(const Setup& setup, Environment environment, Body body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= sizeof(Job::body));
  Job job{.setup = setup};
  if constexpr (!std::is_empty_v<Body>) std::memcpy(job.body.data(), &body, sizeof body);
  job.call = [](const std::byte* bytes, Team team) {
    std::array<std::byte, sizeof(Body)> copy{};
    std::memcpy(copy.data(), bytes, copy.size());
    if constexpr (std::is_invocable_v<Body, Team>) {
      std::bit_cast<Body>(copy)(team);
    } else {
      std::bit_cast<Body>(copy)(team.front());
    }
  };
  run_job(job, environment);
}

}  // namespace rf::test
