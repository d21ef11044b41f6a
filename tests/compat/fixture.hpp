// Host ranks on threads, for the tests of the drop-in.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <barrier>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "compat/nccl.hpp"

namespace nccl {

using Ints = std::vector<int>;

inline testing::AssertionResult gives(int wanted, int result, const char* words = "") {
  if (result == kSuccess && wanted == kSuccess) return testing::AssertionSuccess();
  const std::string message = ncclGetLastError(nullptr);
  return testing::AssertionResult(result == wanted && message.find(words) != std::string::npos)
         << "code " << result << ": " << message;
}
#define EXPECT_OK(call) EXPECT_TRUE(gives(kSuccess, call))

inline void on_threads(int ranks, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back(body, rank);
}

inline Id new_id() {
  Id id{};
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

inline void on_ranks(int ranks, const std::function<void(int, Comm)>& body) {
  const Id id = new_id();
  std::barrier done(ranks);
  on_threads(ranks, [&](int rank) {
    Comm comm = nullptr;
    EXPECT_OK(ncclCommInitRank(&comm, ranks, id, rank));
    if (comm != nullptr) body(rank, comm);
    done.arrive_and_wait();
    EXPECT_OK(ncclCommAbort(comm));
  });
}

inline int sum_of(int value, Comm comm) {
  EXPECT_OK(ncclAllReduce(&value, &value, 1, kInt32, kSum, comm, nullptr));
  return value;
}

inline int settled_state(Comm comm) {
  int state = kInProgress;
  while (state == kInProgress && ncclCommGetAsyncError(comm, &state) == kSuccess) {
    std::this_thread::yield();  // RINGFENCE_TIMEOUT bounds this
  }
  return state;
}

class DropIn : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, in which nothing has logged
    ::setenv("RINGFENCE_BACKEND", "host", 1);
    ::setenv("RINGFENCE_TIMEOUT", "20", 1);
    ::setenv("RINGFENCE_SOCKET_IFNAME", "lo", 1);
    std::vector<std::string> names{"RINGFENCE_ALGO", "RINGFENCE_LOG"};
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string name(*entry, std::strcspn(*entry, "="));
      if (name.starts_with("NCCL_") || name.starts_with("RCCL_")) names.push_back(name);
    }
    for (const std::string& name : names) ::unsetenv(name.c_str());
  }
};

}  // namespace nccl
