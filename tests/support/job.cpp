#include "support/job.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <new>
#include <vector>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "support/worker.hpp"

namespace rf::test {
namespace {

constexpr int kMostFailuresShown = 6;

struct Worker {
  pid_t process = 0;
  Fd socket;
  bool busy = false;
};

/// The workers of this test program, by index.
std::map<int, Worker>& pool() {
  static std::map<int, Worker> workers;
  return workers;
}

Worker& hire(int index) {
  if (pool().contains(index)) return pool()[index];
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_errno("socketpair");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  static_cast<void>(std::fflush(nullptr));
  const pid_t process = fork();
  if (process < 0) fail_errno("fork");
  if (process == 0) {
    if (options().signals) prctl(PR_SET_PDEATHSIG, SIGKILL);  // a stopped worker sees no hang-up
    ours = Fd();
    pool().clear();
    serve(theirs.get(), index);
  }
  return pool()[index] = Worker{process, std::move(ours)};
}

/// Hangs up, which makes a worker exit, and says how it ended if that wasn't cleanly.
std::string dismiss(int index) {
  const pid_t process = pool()[index].process;
  pool().erase(index);
  int status = 0;
  waitpid(process, &status, 0);
  if (WIFSIGNALED(status)) return text("was killed by signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : text("exited with status {}", WEXITSTATUS(status));
}

class Dismissal : public testing::Environment {
  void TearDown() override { dismiss_all(); }
};
const auto* const kDismissal = testing::AddGlobalTestEnvironment(new Dismissal);

/// Passes on what the workers report, until they are done or stuck.
class Supervisor {
 public:
  void watch() {
    // Long enough for every deadline in the library to have ended its wait.
    const int64_t deadline = (2 * int64_t{options().timeout_seconds} + 10) * 1000;
    uint64_t progress = 0;
    int64_t moved_at = milliseconds_now();
    while (listen()) {
      if (progress != board().progress) moved_at = milliseconds_now();
      progress = board().progress;
      if (milliseconds_now() - moved_at > deadline) break;
    }
    for (const int index : busy_workers()) {
      const bool doomed = board().seats.at(index).doomed;
      EXPECT_TRUE(doomed) << "worker " << index << " is stuck";
      if (options().signals) kill(pool()[index].process, SIGKILL);
      dismiss(index);
    }
    if (failures_ > 0) dismiss_all();  // their state is unknown
    if (failures_ == 0 && !skipped_.empty()) GTEST_SKIP() << skipped_;
  }

 private:
  static std::vector<int> busy_workers() {
    std::vector<int> busy;
    for (const auto& [index, worker] : pool()) {
      if (worker.busy) busy.push_back(index);
    }
    return busy;
  }

  /// False once no worker is left to wait for.
  bool listen() {
    const std::vector<int> busy = busy_workers();
    if (std::ranges::all_of(busy,
                            [](int index) { return board().seats.at(index).doomed.load(); })) {
      return false;
    }
    std::vector<pollfd> sockets;
    sockets.reserve(busy.size());
    for (const int index : busy) sockets.push_back({pool()[index].socket.get(), POLLIN, 0});
    poll(sockets.data(), sockets.size(), 1000);
    for (size_t i = 0; i < busy.size(); ++i) {
      if (sockets[i].revents != 0) hear(busy[i]);
    }
    return true;
  }

  void hear(int index) {
    Report report;
    if (recv(pool()[index].socket.get(), &report, sizeof report, 0) != sizeof report) {
      const std::string end = dismiss(index);
      if (!board().seats.at(index).doomed) {
        ++failures_;
        board().failed = true;
        ADD_FAILURE() << "worker " << index << " " << (end.empty() ? "exited" : end);
      }
      board().excuse(index);
    } else if (report.kind == Report::Kind::Done) {
      pool()[index].busy = false;
      board().excuse(index);
    } else if (report.kind == Report::Kind::Skip) {
      skipped_ = report.message.data();
    } else if (++failures_ <= kMostFailuresShown) {
      ADD_FAILURE_AT(report.file.data(), report.line) << report.message.data();
    }
  }

  int failures_ = 0;
  std::string skipped_;
};

void write_environment(Job& job, Environment extra) {
  constexpr std::array kBackends{"host", "gpu", "auto"};
  std::vector<std::string> entries{
      text("RINGFENCE_BACKEND={}", kBackends.at(static_cast<size_t>(job.setup.backend))),
      text("RINGFENCE_NODE_SIZES={}", job.setup.nodes),
      text("RINGFENCE_TIMEOUT={}", options().timeout_seconds), "RINGFENCE_SOCKET_IFNAME=lo"};
  entries.insert(entries.end(), extra);
  size_t at = 0;
  for (const std::string& entry : entries) {
    if (at + entry.size() + 2 > job.environment.size()) throw std::length_error(entry);
    at += entry.copy(&job.environment.at(at), entry.size()) + 1;
  }
}

}  // namespace

void run_job(Job job, Environment environment) {
  write_environment(job, environment);
  new (&board()) Board;
  const bool processes = job.setup.launch == Launch::Processes;
  if (!options().fork) {
    if (processes) GTEST_SKIP() << "RF_TEST_FORK is 0";
    perform(job, 0);
    return;
  }
  for (int index = 0; index < (processes ? job.setup.ranks : 1); ++index) {
    Worker& worker = hire(index);
    worker.busy = true;
    send(worker.socket.get(), &job, sizeof job, MSG_NOSIGNAL);  // a dead one shows as a hang-up
  }
  Supervisor().watch();
}

void dismiss_all() {
  for (const auto& [index, worker] : pool()) shutdown(worker.socket.get(), SHUT_WR);
  while (!pool().empty()) {
    const int index = pool().begin()->first;
    // Sanitizers turn their findings into an exit status.
    EXPECT_EQ(dismiss(index), "") << "worker " << index;
  }
}

}  // namespace rf::test
