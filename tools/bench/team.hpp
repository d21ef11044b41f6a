// The processes of one run, and how they agree. It uses none of the libraries under test, so a bug
// in one cannot hide its own wrong result or bend its own time.
#pragma once

#include <ringfence/ringfence.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <string>
#include <type_traits>
#include <vector>

namespace rf::bench {

class Mpi;

/// Thrown where another process has failed, or a signal has asked the run to end.
struct Stopped {};

struct Failure {
  int status = 0;
  std::string message;
  bool is_echo = false;  ///< it only reports that another rank failed
};

/// The exception being handled. Call it only inside a catch block.
Failure current_failure();
void print_failure(const std::string& message);

class Team {
 public:
  static constexpr size_t kMaxMessageBytes = 512;

  Team(int process_index, int process_count) : process(process_index), processes(process_count) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  /// Returns on all processes at nearly the same moment.
  virtual void align() = 0;
  /// Throws Stopped if the run is over.
  virtual void poll() const = 0;
  /// Ends the run, with this as its reason.
  virtual void report(const Failure& failure) = 0;
  /// Null unless an MPI launcher started the run.
  [[nodiscard]] virtual Mpi* mpi() const { return nullptr; }

  /// Every process's value, in order.
  template <class T>
  std::vector<T> gather(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kMaxMessageBytes);
    std::vector<T> values(processes);
    gather_bytes(&value, values.data(), sizeof(T));
    return values;
  }
  template <class T>
  T greatest(T value) {
    return std::ranges::max(gather(value));
  }
  template <class T>
  T total(T value) {
    const std::vector<T> values = gather(value);
    return std::accumulate(values.begin(), values.end(), T{});
  }

  const int process;
  const int processes;

 private:
  virtual void gather_bytes(const void* send, void* recv, size_t bytes) = 0;
};

/// Processes wait for each other this much longer than Ringfence, whose own error says more.
inline constexpr double kExtraWaitSeconds = 10;

/// What each process does. It reports its own failures, and returns the exit status.
using Work = std::function<int(Team&)>;

/// Forks the processes, which return from here too. No wait for one of them lasts longer than
/// `timeout_seconds`. The caller must not have touched a GPU.
int run_forked(int processes, double timeout_seconds, const Work& work);

/// Runs `work` on that many threads of this process. To it, each of them is a process.
int run_on_threads(Team& processes, int threads, const Work& work);

/// One for each GPU, or for each core up to 8. The caller may still fork afterwards.
int default_ranks(rfBackend_t backend);

bool launched_by_mpi();
int run_under_mpi(const Work& work);

}  // namespace rf::bench
