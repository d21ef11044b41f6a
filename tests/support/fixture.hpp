// The base of every end-to-end test: it runs once for each Setup.
#pragma once

#include <gtest/gtest.h>

#include "support/batch.hpp"
#include "support/cases.hpp"
#include "support/comm.hpp"
#include "support/job.hpp"
#include "support/sum.hpp"

namespace rf::test {

inline bool has_own_threads(const Setup& setup) { return setup.launch != Launch::Group; }
inline bool has_own_processes(const Setup& setup) { return setup.launch == Launch::Processes; }
inline bool on_gpus(const Setup& setup) { return setup.backend == Backend::Gpu; }
inline bool on_gpus_apart(const Setup& setup) { return on_gpus(setup) && has_own_processes(setup); }
inline bool on_cpus(const Setup& setup) { return setup.backend == Backend::Host; }

class OnRanks : public testing::TestWithParam<Setup> {
 protected:
  template <class Body>
  static void run(Environment environment, Body body) {
    run_ranks(GetParam(), environment, body);
  }
  template <class Body>
  static void run(Body body) {
    run({}, body);
  }
};

}  // namespace rf::test

/// Declares a suite of TEST_Ps, which run on each of `setups`: see `choose`.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a name
#define RF_SUITE(Name, setups)                         \
  class Name : public OnRanks {};                      \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Name); \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(setups), testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)
