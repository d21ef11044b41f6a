// The threads of each process, as members of one team.
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <optional>
#include <thread>

#include "team.hpp"

namespace rf::bench {
namespace {

using TeamMessage = std::array<std::byte, Team::kMaxMessageBytes>;

/// What the threads of one process share. Only the first, the main one, talks to other processes.
struct Crew {
  Team& outer;
  int threads;
  std::vector<TeamMessage> own = std::vector<TeamMessage>(threads);
  std::vector<std::vector<TeamMessage>> gathered{};  ///< by thread, and then by process
  std::atomic<bool> stopped{false};  ///< only set under the mutex, which guards the rest
  std::mutex mutex{};
  std::condition_variable changed{};
  int arrived = 0;
  uint64_t round = 0;
  std::optional<Failure> failure{};
};

class ThreadTeam final : public Team {
 public:
  ThreadTeam(Crew& crew, int thread)
      : Team((crew.outer.process * crew.threads) + thread, crew.outer.processes * crew.threads),
        crew_(crew),
        thread_(thread) {}

  void align() override {
    meet();
    if (thread_ == 0) crew_.outer.align();
    meet();
  }

  void poll() const override {
    if (crew_.stopped) throw Stopped{};
    crew_.outer.poll();
  }

  void report(const Failure& failure) override {
    const std::scoped_lock lock(crew_.mutex);
    if (!crew_.failure || (crew_.failure->is_echo && !failure.is_echo)) crew_.failure = failure;
    crew_.stopped = true;
    crew_.changed.notify_all();
  }

 private:
  void gather_bytes(const void* send, void* recv, size_t bytes) override {
    std::memcpy(crew_.own[thread_].data(), send, bytes);
    meet();
    if (thread_ == 0) {
      crew_.gathered.clear();
      for (const TeamMessage& message : crew_.own)
        crew_.gathered.push_back(crew_.outer.gather(message));
    }
    meet();
    for (int member = 0; member < processes; ++member) {
      std::memcpy(static_cast<std::byte*>(recv) + (member * bytes),
                  crew_.gathered[member % crew_.threads][member / crew_.threads].data(), bytes);
    }
  }

  void meet() {
    std::unique_lock lock(crew_.mutex);
    const uint64_t round = crew_.round;
    if (++crew_.arrived == crew_.threads) {
      crew_.arrived = 0;
      ++crew_.round;
      crew_.changed.notify_all();
    }
    crew_.changed.wait(lock, [&] { return crew_.round != round || crew_.stopped; });
    if (crew_.stopped) throw Stopped{};
  }

  Crew& crew_;
  int thread_;
};

}  // namespace

int run_on_threads(Team& processes, int threads, const Work& work) {
  if (threads == 1) return work(processes);
  Crew crew{processes, threads};
  const auto member = [&](int thread) {
    ThreadTeam team(crew, thread);
    return work(team);
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(member, thread);
  const int status = member(0);
  others.clear();
  if (!crew.failure) return status;
  processes.report(*crew.failure);
  return crew.failure->status;
}

}  // namespace rf::bench
