// One rank's side of an expert layer, and what a single process says that it must give.
#pragma once

#include "stages/arrays.hpp"

namespace rf::test {

/// All ranks' tokens and choices, which every rank draws alike.
struct Tokens {
  enum class Routing : uint8_t { Even, Skewed, OneExpert, Sparse };

  Tokens(const rfExpertsConfig_t& its_config, int its_ranks, rfDataType_t its_type, Routing routing,
         uint64_t seed);

  /// A token's way to one expert.
  struct Row {
    int rank;
    size_t slot;
  };
  /// In the order of the dispatch's output.
  [[nodiscard]] std::vector<Row> rows_of(int expert) const;
  [[nodiscard]] size_t tokens(int rank) const { return indices[rank].size() / config.topK; }

  rfExpertsConfig_t config;
  int ranks;
  rfDataType_t type;
  std::vector<Doubles> values, scales, indices, weights;  ///< by rank
};

class Layer {
 public:
  Layer(const Member& me, const Tokens& batch, rfDataType_t index_type = rfInt32, size_t skew = 0);

  /// A batch with the same numbers of tokens.
  void load(const Tokens& batch) const;
  [[nodiscard]] rfResult_t dispatch(rfExperts_t experts, int halves = RF_HALF_BOTH) const;
  [[nodiscard]] rfResult_t combine(rfExperts_t experts, int halves = RF_HALF_BOTH) const;
  /// Checks what has come, and has the experts give their outputs: see `expert_output`.
  void run_experts(const Tokens& batch) const;
  void check_combined(const Tokens& batch) const;

  rfExpertsInfo_t info{};
  rfDispatchArgs_t out{};
  rfCombineArgs_t back{};
  Array input, input_scales, indices, weights, received, received_scales, received_weights, counts,
      handle;
  Array results, row_values, output, slot_values;

 private:
  const Member* me_;
  Shelf shelf_;
};

/// Experts on each of a thread's ranks.
class TestExperts {
 public:
  TestExperts(Comm& comm, const rfExpertsConfig_t& config);
  TestExperts(const TestExperts&) = delete;
  TestExperts& operator=(const TestExperts&) = delete;
  ~TestExperts() { destroy(); }

  void destroy();
  rfExperts_t operator[](size_t slot) const { return handles_[slot]; }

 private:
  Comm& comm_;
  std::vector<rfExperts_t> handles_;
};

}  // namespace rf::test
