// Processes that the benchmark starts itself. They meet in anonymous shared memory.
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <new>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/shared_memory.hpp"
#include "options.hpp"
#include "platform/gpu.hpp"
#include "statistics.hpp"
#include "team.hpp"

namespace rf::bench {
namespace {

/// How long a process gets to end by itself once the run has failed. A kill is the last resort,
/// since it can take down a GPU context that other processes share.
constexpr double kGraceSeconds = 10;
constexpr timespec kNap{0, 50'000'000};

struct Seat {
  std::array<std::byte, Team::kMaxMessageBytes> message{};
  std::array<char, 8192> failure{};
  bool is_echo = false;
  int status = -1;  ///< what its work returned, which a library that exits would skip
};

// Every atomic is sequentially consistent. A seat's message is written before its owner adds to
// `arrived`, and read after `round` has moved. The rest is read once its owner has ended.
struct Room {
  std::atomic<uint32_t> arrived{0};
  std::atomic<uint32_t> round{0};
  std::atomic<int> status{0};  ///< of the first failure
  std::atomic<int> signal{0};
  std::array<Seat, kMaxLocalRanks> seats;

  void stop(int exit_status) {
    int none = 0;
    status.compare_exchange_strong(none, exit_status);
  }
};

Room* room_to_stop = nullptr;

void stop_on_signal(int number) {
  room_to_stop->signal = number;
  room_to_stop->stop(128 + number);
}

class ForkedTeam final : public Team {
 public:
  ForkedTeam(Room& room, int index, int count, double timeout_seconds)
      : Team(index, count), room_(room), timeout_seconds_(timeout_seconds) {}

  // A process may sleep in the first meeting, and be slow to wake. It spins through the second.
  void align() override {
    meet(kShortSpinSeconds);
    meet(kLongSpinSeconds);
  }

  void poll() const override {
    if (room_.status != 0) throw Stopped{};
  }

  void report(const Failure& failure) override {
    Seat& seat = room_.seats[process];
    failure.message.copy(seat.failure.data(), seat.failure.size() - 1);
    seat.is_echo = failure.is_echo;
    room_.stop(failure.status);
  }

 private:
  static constexpr double kShortSpinSeconds = 20e-6;
  static constexpr double kLongSpinSeconds = 2e-3;

  void gather_bytes(const void* send, void* recv, size_t bytes) override {
    std::memcpy(room_.seats[process].message.data(), send, bytes);
    meet(kShortSpinSeconds);
    for (int other = 0; other < processes; ++other) {
      std::memcpy(static_cast<std::byte*>(recv) + other * bytes, room_.seats[other].message.data(),
                  bytes);
    }
    meet(kShortSpinSeconds);
  }

  /// Sleeps after a short spin, so as not to take a core from a rank that is still being timed.
  void meet(double spin_seconds) {
    poll();
    const uint32_t round = room_.round;
    if (++room_.arrived == static_cast<uint32_t>(processes)) {
      room_.arrived = 0;
      ++room_.round;
      syscall(SYS_futex, &room_.round, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
      return;
    }
    const Stopwatch waited;
    while (room_.round == round) {
      poll();
      if (waited.seconds() < spin_seconds) {
        sched_yield();
      } else if (waited.seconds() < timeout_seconds_) {
        syscall(SYS_futex, &room_.round, FUTEX_WAIT, round, &kNap, nullptr, 0);
      } else {
        fail(rfTimeout, "a process didn't answer in {:.0f} s; RINGFENCE_TIMEOUT sets the limit",
             timeout_seconds_);
      }
    }
  }

  Room& room_;
  double timeout_seconds_;
};

/// Like fork(), but the child dies with this process.
pid_t fork_tied() {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, there would be no status to wait for
  const pid_t child = fork();
  if (child < 0) fail_errno("fork");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(kFailed);
  return child;
}

/// Each message once, and echoes only if their cause is lost.
void print_failures(const Room& room) {
  std::set<std::string> printed;
  for (const bool echoes : {false, true}) {
    for (const Seat& seat : room.seats) {
      const std::string message = seat.failure.data();
      if (!message.empty() && seat.is_echo == echoes && printed.insert(message).second) {
        print_failure(message);
      }
    }
    if (!printed.empty()) return;
  }
}

/// Returns whether the child has ended. If that was a surprise, it stops the run.
bool reap(Room& room, size_t index, pid_t child) {
  int how = 0;
  if (waitpid(child, &how, WNOHANG) != child) return false;
  if (WIFSIGNALED(how)) {
    print_failure(text("process {} was killed by signal {}", index, WTERMSIG(how)));
    room.stop(kFailed);
  } else if (WEXITSTATUS(how) != room.seats[index].status) {
    print_failure(text("process {} ended unexpectedly, with status {}", index, WEXITSTATUS(how)));
    room.stop(kFailed);
  }
  return true;
}

int supervise(Room& room, std::vector<pid_t> children) {
  sigset_t ended;
  sigemptyset(&ended);
  sigaddset(&ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &ended, nullptr);
  std::optional<Stopwatch> since_failure;
  for (size_t living = children.size();;) {
    for (size_t i = 0; i < children.size(); ++i) {
      if (children[i] == 0) continue;
      if (reap(room, i, children[i])) {
        children[i] = 0;
        --living;
      } else if (since_failure && since_failure->seconds() > kGraceSeconds) {
        kill(children[i], SIGKILL);
      }
    }
    if (living == 0) break;
    if (room.status != 0 && !since_failure) since_failure.emplace();
    sigtimedwait(&ended, nullptr, &kNap);
  }
  if (room.signal != 0) {
    print_failure(text("stopped by signal {}", room.signal.load()));
  } else {
    print_failures(room);
  }
  // Without a failure, all processes came to the same verdict on the results.
  return room.status != 0 ? room.status.load() : room.seats.front().status;
}

/// gpu::device_count(), asked in a child.
int count_gpus_apart() {
  const pid_t child = fork_tied();
  if (child == 0) _exit(std::min(gpu::device_count(), kMaxLocalRanks));
  int how = 0;
  if (waitpid(child, &how, 0) != child) fail_errno("waitpid");
  if (!WIFEXITED(how)) {
    fail(rfDeviceError, "the GPU runtime crashed while counting GPUs; try --backend host");
  }
  return WEXITSTATUS(how);
}

}  // namespace

int run_forked(int processes, double timeout_seconds, const Work& work) {
  // Static, since the signal handler may run until the process ends.
  static const SharedMemory memory = SharedMemory::create(sizeof(Room));
  Room& room = *new (memory.data()) Room;
  room_to_stop = &room;
  std::signal(SIGINT, stop_on_signal);
  std::signal(SIGTERM, stop_on_signal);
  std::signal(SIGPIPE, SIG_IGN);  // a closed output is a failure like any other
  std::vector<pid_t> children;
  for (int index = 0; index < processes; ++index) {
    const pid_t child = fork_tied();
    if (child == 0) {
      ForkedTeam team(room, index, processes, timeout_seconds);
      return room.seats[index].status = work(team);
    }
    children.push_back(child);
  }
  return supervise(room, std::move(children));
}

int default_ranks(rfBackend_t backend) {
  constexpr int kLeastHostRanks = 2;
  constexpr int kMostHostRanks = 8;
  const int gpus = backend == rfBackendHost ? 0 : count_gpus_apart();
  if (gpus > 0) return gpus;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return kMostHostRanks;
  return std::clamp(CPU_COUNT(&cores), kLeastHostRanks, kMostHostRanks);
}

}  // namespace rf::bench
