// What the end-to-end tests run on, and how hard they try. The environment chooses:
//
//   RF_TEST_BACKEND  host, gpu or mixed (even ranks on GPUs, odd ones on the CPU); may be a list
//   RF_TEST_RANKS    rank counts, such as 2,3,4,8
//   RF_TEST_LAUNCH   processes, threads or group (one thread drives every rank); may be a list
//   RF_TEST_NODES    splits the ranks into nodes, as RINGFENCE_NODE_SIZES does
//   RF_TEST_EFFORT   small (small messages only), light, normal or full
//   RF_TEST_SEED     changes all data and all random choices
//   RF_TEST_TIMEOUT  the communicators' timeout, in seconds
//   RF_TEST_SIGNALS  0: no process is killed or stopped, even a stuck one. The default under MPS
//   RF_TEST_FORK     0: threads and groups run in the test's own process, for debuggers
//   RF_TEST_CHAOS    rounds of the chaos test
//   RF_TEST_SOAK     calls of the soak test
//
// With none of the first four, each program runs its own selection.
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace rf::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

enum class Backend : uint8_t { Host, Gpu, Mixed };
enum class Launch : uint8_t { Processes, Threads, Group };
enum class Effort : uint8_t { Small, Light, Normal, Full };

struct Setup {
  Backend backend = Backend::Host;
  int ranks = 2;
  Launch launch = Launch::Processes;
  const char* nodes = "";  ///< static text, which workers see at the same address

  [[nodiscard]] bool one_node() const { return *nodes == '\0'; }
  [[nodiscard]] std::string name() const;
};
std::ostream& operator<<(std::ostream& out, const Setup& setup);

struct Options {
  std::vector<Setup> setups;  ///< empty unless the environment chooses
  Effort effort = Effort::Normal;
  uint64_t seed = 1;
  int timeout_seconds = 0;
  bool signals = true;
  bool fork = true;
  uint64_t chaos_rounds = 0;
  uint64_t soak_calls = 0;
};

/// Ends the program, with a message, if a variable has a bad value.
const Options& options();

template <class T>
T by_effort(T small, T light, T normal, T full) {
  return std::array{small, light, normal, full}.at(static_cast<size_t>(options().effort));
}

/// The setups that the environment chooses, or else `defaults`, that `fits` accepts.
std::vector<Setup> choose(const std::vector<Setup>& defaults, bool (*fits)(const Setup&) = nullptr);

}  // namespace rf::test
