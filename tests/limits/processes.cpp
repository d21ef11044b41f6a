#include "limits/processes.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <thread>

#include "base/deadline.hpp"
#include "base/shared_memory.hpp"

namespace rf::test {
namespace {

using namespace std::chrono_literals;

/// What the processes of a run share.
struct Board {
  struct Outcome {
    rfResult_t code = rfInternalError;
    std::array<char, 4096> message{};
  };
  std::array<rfUniqueId, 2> ids{};
  std::array<std::atomic<bool>, 2> made{};
  std::atomic<int> announcements{0};
  std::array<Outcome, 16> outcomes{};
};

Board* board = nullptr;

[[noreturn]] void run_process(int process, Nodes nodes, const std::function<void(int)>& body) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setenv("RINGFENCE_BACKEND", "host", 1);
  ::setenv("RINGFENCE_SOCKET_IFNAME", "=lo", 1);
  ::setenv("RINGFENCE_IB_DISABLE", "1", 1);
  ::setenv("RINGFENCE_TIMEOUT", std::to_string(kTimeoutSeconds).c_str(), 1);
  ::setenv("RINGFENCE_NODE_SIZES", nodes == Nodes::One ? "" : "1", 1);
  ::setenv("RINGFENCE_KNOBS", nodes == Nodes::One ? "" : "streams=2", 1);
  ::unsetenv("UCX_NET_DEVICES");
  Board::Outcome& outcome = board->outcomes.at(process);
  try {
    body(process);
    outcome.code = rfSuccess;
  } catch (...) {
    const Error error = current_error();
    outcome.code = error.code();
    std::string_view(error.what()).copy(outcome.message.data(), outcome.message.size() - 1);
  }
  std::_Exit(0);
}

Error await_process(pid_t pid, const Board::Outcome& outcome, const Deadline& deadline) {
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (deadline.expired()) {
      ::kill(pid, SIGKILL);
      ::waitpid(pid, nullptr, 0);
      return {rfInternalError, "it hangs"};
    }
    std::this_thread::sleep_for(1ms);
  }
  if (status != 0) return {rfInternalError, text("its wait status is {}", status)};
  return {outcome.code, outcome.message.data()};
}

}  // namespace

std::vector<Error> in_processes(int count, Nodes nodes, const std::function<void(int)>& body) {
  const SharedMemory memory = SharedMemory::anonymous(sizeof(Board));
  board = std::construct_at(reinterpret_cast<Board*>(memory.data()));
  std::vector<pid_t> pids;
  for (int process = 0; process < count; ++process) {
    pids.push_back(::fork());
    if (pids.back() < 0) fail_errno("fork");
    if (pids.back() == 0) run_process(process, nodes, body);
  }
  const Deadline deadline(kTimeoutSeconds - 1);
  std::vector<Error> outcomes;
  outcomes.reserve(pids.size());
  for (const pid_t pid : pids) {
    outcomes.push_back(await_process(pid, board->outcomes.at(outcomes.size()), deadline));
  }
  return outcomes;
}

void check(rfResult_t result) {
  if (result != rfSuccess) throw Error(result, rfGetLastError(nullptr));
}

rfUniqueId common_id(int process, int maker, int number) {
  if (process == maker) {
    check(rfGetUniqueId(&board->ids.at(number)));
    board->made.at(number) = true;
  }
  while (!board->made.at(number)) std::this_thread::sleep_for(200us);
  return board->ids.at(number);
}

rfComm_t create(const rfUniqueId& id, int rank, int ranks, const rfConfig_t* config) {
  rfComm_t comm = nullptr;
  check(rfCommInitRankConfig(&comm, ranks, id, rank, config));
  return comm;
}

void check_sum(rfComm_t comm) {
  rfCommInfo_t info{};
  info.size = sizeof info;
  check(rfCommGetInfo(comm, &info));
  int value = info.rank + 1;
  check(rfAllReduce(&value, &value, 1, rfInt32, rfSum, comm, nullptr));
  if (value != info.ranks * (info.ranks + 1) / 2) fail(rfInternalError, "the sum is {}", value);
}

void announce() { ++board->announcements; }

void await_announcements(int count) {
  while (board->announcements < count) std::this_thread::sleep_for(200us);
}

void leave_descriptors(int count) {
  int end = 0;
  for (; count > 0; ++end) {
    if (::fcntl(end, F_GETFD) < 0) --count;
  }
  // The limit also bounds how many descriptors a poll may list, so gaps are filled instead.
  constexpr int kLimit = 128;
  for (int fd = end; fd < kLimit; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::dup2(STDERR_FILENO, fd);
  }
  const rlimit limit{kLimit, kLimit};
  if (::setrlimit(RLIMIT_NOFILE, &limit) != 0) fail_errno("setrlimit");
}

bool can_change_user() {
  static const bool can =
      in_processes(1, Nodes::One, [](int) { become_user(true); })[0].code() == rfSuccess;
  return can;
}

void become_user(bool alone) {
  // Threads are counted by real user, while the ranks of a host have one effective user.
  constexpr uid_t kFirstUnused = 1 << 30;
  const uid_t shared = kFirstUnused + ::getppid();
  if (::setresuid(alone ? kFirstUnused + ::getpid() : shared, shared, shared) != 0)
    fail_errno("setresuid");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // the change has cleared it
}

void leave_threads(int count) {
  const std::filesystem::directory_iterator tasks("/proc/self/task");
  const auto most = static_cast<rlim_t>(std::distance(begin(tasks), end(tasks)) + count);
  const rlimit limit{most, most};

  if (::setrlimit(RLIMIT_NPROC, &limit) != 0) fail_errno("setrlimit");
}

testing::AssertionResult says(const Error& error, std::initializer_list<std::string> facts) {
  for (const std::string& fact : facts) {
    if (std::string_view(error.what()).find(fact) == std::string_view::npos) {
      return testing::AssertionFailure() << "no \"" << fact << "\" in \"" << error.what() << '"';
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult succeeded(const Error& error) {
  return testing::AssertionResult(error.code() == rfSuccess) << error.what();
}

}  // namespace rf::test
