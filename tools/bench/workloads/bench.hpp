// What the workloads share: a rank with its communicators, data, timing and the report.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "../abi.hpp"
#include "../meter.hpp"

namespace rf::bench {

/// One way to do a case.
struct Way {
  std::string name;
  std::function<void()> enqueue;
  /// After one more call. Empty if there is nothing to check.
  std::function<uint64_t()> count_wrong{};
};

/// A multiple of 1/16 from -2 to 2, so that every type holds a few ranks' sum exactly.
float sample(uint64_t index);

class Bench {
 public:
  Bench(const Options& its_options, Team& team, rfBackend_t backend, double timeout_seconds);

  [[nodiscard]] const LocalRank& me() const { return ranks.local.front(); }
  [[nodiscard]] void* stream() const { return me().stream.get(); }
  [[nodiscard]] rfComm_t comm() const { return ours->handle(); }
  void require(rfResult_t result, const char* call) const {
    ours->abi()->require(result, call, comm());
  }

  /// Between the rank's memory and the CPU's. Done when it returns.
  void copy(void* to, const void* from, size_t bytes) const;
  /// It is kept until `free_all`, since freeing waits for the peers' kernels too.
  std::byte* allocate(size_t bytes);
  void free_all();
  std::byte* make(rfDataType_t type, size_t count, const std::function<float(size_t)>& element);
  [[nodiscard]] std::vector<float> read(const std::byte* data, rfDataType_t type,
                                        size_t count) const;

  /// Collective: times the ways side by side, and reports each against the first.
  void compare(const std::string& what, const std::vector<Way>& ways);
  /// Returns whether every result was right.
  bool finish();

  const Options& options;
  Ranks ranks;

 private:
  Options unchecked_;
  Meter meter_;
  std::vector<std::unique_ptr<Library>> libraries_;
  std::vector<gpu::Memory> memory_;
  nlohmann::ordered_json rows_ = nlohmann::ordered_json::array();
  bool right_ = true;

 public:
  // Last, so that they end before the memory does.
  std::unique_ptr<Communicator> ours;
  std::unique_ptr<Communicator> peer;  ///< null without --against
};

}  // namespace rf::bench
