// CPU ranks in processes that are forked for one run, so that each can be given its own limits.
#pragma once

#include <gtest/gtest.h>
#include <ringfence/ringfence.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <ostream>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace rf::test {

inline constexpr bool kHaveUcx = RF_TEST_UCX != 0;
/// RINGFENCE_TIMEOUT. Nothing here may take that long.
inline constexpr int kTimeoutSeconds = 15;

enum class Nodes : uint8_t { One, Several };

inline std::ostream& operator<<(std::ostream& out, Nodes nodes) {
  return out << (nodes == Nodes::One ? "one_node" : "several_nodes");
}

/// Runs `body` in `count` processes, and returns what each threw, or rfSuccess. One that hangs or
/// ends by a signal gives rfInternalError.
std::vector<Error> in_processes(int count, Nodes nodes, const std::function<void(int)>& body);

bool can_change_user();

// For a `body`.

/// Throws the thread's last error, unless `result` is success.
void check(rfResult_t result);
/// Process `maker` makes it, and the others wait for that. Each `number` is another id.
rfUniqueId common_id(int process, int maker = 0, int number = 0);
rfComm_t create(const rfUniqueId& id, int rank, int ranks, const rfConfig_t* config = nullptr);
/// Throws if an AllReduce fails or is wrong.
void check_sum(rfComm_t comm);
/// Counts an event that any process can wait for.
void announce();
void await_announcements(int count);
/// Lowers the hard limit until the process can open just `count` more.
void leave_descriptors(int count);
/// Gives up root, whom `ulimit -u` and `-l` don't bind. Unless it is `alone`, its threads are
/// counted with those of the run's other processes.
void become_user(bool alone);
/// For a user who is alone: it may start just `count` more.
void leave_threads(int count);

testing::AssertionResult says(const Error& error, std::initializer_list<std::string> facts);
testing::AssertionResult succeeded(const Error& error);

}  // namespace rf::test
