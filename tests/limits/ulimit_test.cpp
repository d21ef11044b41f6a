// Each limit is raised step by step, from where creation fails at once to where it succeeds.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "limits/processes.hpp"

namespace rf::test {
namespace {

constexpr int kRanks = 3;
constexpr int kMostSteps = 100;
constexpr rlim_t kMiB = 1 << 20;
constexpr rlim_t kLockable = 1024 * kMiB;

void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  if (::setrlimit(resource, &limit) != 0) fail_errno("setrlimit");
}

rlim_t mapped_bytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * ::getpagesize();
}

struct Sweep {
  std::string limit;
  /// Called once the id has been made, on the rank that runs out.
  std::function<void(int step)> restrict;
  std::function<void(bool victim)> prepare = [](bool) {};
  bool reaches_enough = true;  ///< otherwise only the first step is possible
};

class Ulimit : public testing::TestWithParam<Nodes> {
 protected:
  void SetUp() override {
    if (GetParam() == Nodes::Several && !kHaveUcx) GTEST_SKIP() << "this build has no UCX";
  }

  /// Returns all the errors. With a negative `victim`, every rank is restricted.
  static std::string sweep(const Sweep& how, int victim) {
    std::string errors;
    for (int step = 0; step < kMostSteps && !HasFailure(); ++step) {
      const std::vector<Error> outcomes = in_processes(kRanks, GetParam(), [&](int rank) {
        how.prepare(rank == victim);
        const rfUniqueId id = common_id(rank);
        if (victim < 0 || rank == victim) how.restrict(step);
        rfComm_t comm = create(id, rank, kRanks);
        check_sum(comm);
        check(rfCommDestroy(comm));
      });
      if (std::ranges::all_of(outcomes, [](const Error& end) { return end.code() == rfSuccess; })) {
        EXPECT_GT(step, 0) << "the limit never ran out";
        return errors;
      }
      SCOPED_TRACE(text("step {}, with rank {} restricted", step, victim));
      for (int rank = 0; rank < kRanks; ++rank) {
        const Error& error = outcomes[rank];
        errors += error.what();
        EXPECT_TRUE(says(error, {how.limit})) << "on rank " << rank;
        EXPECT_TRUE(victim < 0 || says(error, {text("rank {}", victim)}) ||
                    (victim == 0 && says(error, {"the process that made the unique id"})))
            << error.what();
      }
      if (!how.reaches_enough) return errors;
    }
    EXPECT_TRUE(HasFailure()) << "it never succeeded: " << errors;
    return errors;
  }
};

TEST_P(Ulimit, OnOpenFilesIsNamedOnEveryRank) {
  // It takes one descriptor to tell the others.
  const Sweep files{"`ulimit -n`, which is 128", [](int step) { leave_descriptors(1 + step); }};
  for (const int victim : {0, 2}) sweep(files, victim);
}

TEST_P(Ulimit, OnAddressSpaceIsNamedOnEveryRank) {
  const Sweep space{"`ulimit -v`", [](int step) {
                      set_limit(RLIMIT_AS, mapped_bytes() + kMiB + step * 7 * kMiB);
                    }};
  sweep(space, 1);
}

TEST_P(Ulimit, OnFileSizeIsNamedOnEveryRank) {
  sweep({"`ulimit -f`", [](int step) { set_limit(RLIMIT_FSIZE, (rlim_t{1} << (4 * step)) - 1); }},
        1);
}

TEST_P(Ulimit, OnLockedMemoryIsNamedOnEveryRank) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  const auto allow = [](int) { set_limit(RLIMIT_MEMLOCK, kLockable); };
  const bool can_raise = succeeded(in_processes(1, Nodes::One, allow)[0]);
  // Without RDMA, memory is locked only in a process that asks for all of it to be.
  const auto lock = [](int step) {
    set_limit(RLIMIT_MEMLOCK, kMiB + step * 7 * kMiB);
    if (::mlockall(MCL_FUTURE | MCL_ONFAULT) != 0) fail_errno("mlockall");
  };
  const auto prepare = [&](bool) {
    if (can_raise) allow(0);
    become_user(false);
  };
  sweep({"`ulimit -l`", lock, prepare, can_raise}, 1);
}

TEST_P(Ulimit, OnThreadsIsNamedOnEveryRankWithTheThread) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  const std::string errors = sweep({"`ulimit -u`", leave_threads, become_user}, 1);
  const Error all(rfSystemError, errors);
  EXPECT_TRUE(says(all, {"rf-mesh", "rf-watchdog"}));
  EXPECT_TRUE(GetParam() == Nodes::One || says(all, {"ucx-async", "rf-proxy", "rf-tcp"}));
}

TEST_P(Ulimit, OnThreadsThatTheRanksShareIsNamedOnEveryRank) {
  if (!can_change_user()) GTEST_SKIP() << "needs the privilege to change users";
  const auto restrict = [](int step) { set_limit(RLIMIT_NPROC, kRanks + 1 + step); };
  sweep({"`ulimit -u`", restrict, [](bool) { become_user(false); }}, -1);
}

INSTANTIATE_TEST_SUITE_P(, Ulimit, testing::Values(Nodes::One, Nodes::Several),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace rf::test
