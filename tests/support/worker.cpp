#include "support/worker.hpp"

#include <gtest/gtest-spi.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#include "base/text.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

/// Sends the results of every thread's assertions to the test's process.
class Forwarder : public testing::ScopedFakeTestPartResultReporter {
 public:
  explicit Forwarder(int socket)
      : ScopedFakeTestPartResultReporter(INTERCEPT_ALL_THREADS, nullptr), socket_(socket) {}

  void ReportTestPartResult(const testing::TestPartResult& result) override {
    if (result.passed()) return;
    Report report{result.skipped() ? Report::Kind::Skip : Report::Kind::Failure,
                  result.line_number()};
    const std::string_view file = result.file_name() == nullptr ? "" : result.file_name();
    file.copy(report.file.data(), report.file.size() - 1);
    std::string_view(result.message()).copy(report.message.data(), report.message.size() - 1);
    send(socket_, &report, sizeof report, MSG_NOSIGNAL);
    if (result.failed()) board().failed = true;
  }

 private:
  int socket_;
};

/// Sets a job's variables, and puts back all of Ringfence's afterwards.
class EnvironmentScope {
 public:
  explicit EnvironmentScope(const Job& job) : saved_(current()) {
    for (const char* entry = job.environment.data(); *entry != '\0';) {
      set(entry);
      entry += std::strlen(entry) + 1;
    }
  }
  EnvironmentScope(const EnvironmentScope&) = delete;
  EnvironmentScope& operator=(const EnvironmentScope&) = delete;
  ~EnvironmentScope() {
    for (const std::string& entry : current()) unsetenv(entry.substr(0, entry.find('=')).c_str());
    for (const std::string& entry : saved_) set(entry);
  }

 private:
  static std::vector<std::string> current() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (std::string_view(*entry).starts_with("RINGFENCE_")) entries.emplace_back(*entry);
    }
    return entries;
  }

  static void set(const std::string& entry) {
    const std::string name = entry.substr(0, entry.find('='));
    std::string value = entry.substr(name.size() + 1);
    const char* old = std::getenv(name.c_str());
    if (name == "RINGFENCE_KNOBS" && old != nullptr && *old != '\0') {
      value = text("{},{}", old, value);
    }
    setenv(name.c_str(), value.c_str(), 1);
  }

  std::vector<std::string> saved_;
};

void drive(const Job& job, Team team) {
  SCOPED_TRACE(team.size() == 1 ? text("rank {}", team[0].id) : "all ranks");
  try {
    if (team[0].on_gpu()) gpu::set_device(team[0].device);
    meet(team);  // so that no timeout counts the making of a GPU context
    if (!board().failed) job.call(job.body.data(), team);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  for (const Rank& rank : team) board().excuse(rank.id);
}

}  // namespace

void perform(const Job& job, int index) {
  const Setup& setup = job.setup;
  if (setup.backend != Backend::Host && gpu::device_count() == 0) {
    GTEST_SKIP() << gpu::why_no_device();
  }
  const EnvironmentScope environment(job);
  const bool alone = setup.launch == Launch::Processes;
  std::vector<Rank> ranks;
  for (int rank = index; rank < (alone ? index + 1 : setup.ranks); ++rank) {
    ranks.emplace_back(setup, rank);
    board().seats.at(rank).process = getpid();
  }
  const size_t team_size = setup.launch == Launch::Group ? ranks.size() : 1;
  std::vector<std::jthread> threads;
  for (size_t first = 0; first < ranks.size(); first += team_size) {
    threads.emplace_back(drive, std::cref(job), Team(ranks).subspan(first, team_size));
  }
}

void serve(int socket, int index) {
  const Forwarder forwarder(socket);
  std::thread performer;
  std::atomic<bool> busy{false};  // cleared before Done, so before the test's process hangs up
  for (Job job; recv(socket, &job, sizeof job, 0) == sizeof job;) {
    if (performer.joinable()) performer.join();
    busy = true;
    performer = std::thread([job, socket, index, &busy] {
      try {
        perform(job, index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "worker " << index << ": " << error.what();
      }
      busy = false;
      const Report done;
      send(socket, &done, sizeof done, MSG_NOSIGNAL);
    });
  }
  if (busy) std::_Exit(EXIT_FAILURE);
  if (performer.joinable()) performer.join();
  std::exit(EXIT_SUCCESS);  // not _Exit: sanitizers report at exit
}

void report_failure(const char* what, const char* detail) noexcept {
  ADD_FAILURE() << what << detail;
}

}  // namespace rf::test
