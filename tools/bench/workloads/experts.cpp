// Dispatch and combine, with experts that return their tokens unchanged.
#include <cmath>
#include <cstring>
#include <random>

#include "base/text.hpp"
#include "grouped_sends.hpp"
#include "workloads.hpp"

namespace rf::bench {
namespace {

/// Distinct experts for each token. Skewed, expert e is drawn in proportion to 1 / (e + 1), so the
/// first rank has all the most popular.
std::vector<int32_t> draw_routing(const Options& options, int rank, uint32_t tokens, bool skewed) {
  std::vector<double> odds(options.experts, 1);
  for (size_t expert = 0; skewed && expert < odds.size(); ++expert)
    odds[expert] /= static_cast<double>(expert + 1);
  std::mt19937_64 random(rank);
  std::discrete_distribution<int32_t> draw(odds.begin(), odds.end());
  std::vector<int32_t> indices;
  while (indices.size() < size_t{tokens} * options.top_k) {
    const int32_t expert = draw(random);
    const std::span chosen = std::span(indices).last(indices.size() % options.top_k);
    if (std::ranges::count(chosen, expert) == 0) indices.push_back(expert);
  }
  return indices;
}

void time_routing(Bench& bench, rfExperts_t experts, const rfExpertsInfo_t& info, rfDataType_t type,
                  uint32_t tokens, uint32_t hidden, bool skewed) {
  const Options& options = bench.options;
  const auto top_k = static_cast<uint32_t>(options.top_k);
  const size_t slots = size_t{tokens} * top_k;
  const size_t count = size_t{tokens} * hidden;
  const uint32_t row_bytes = hidden * size_of(type);
  std::byte* indices = bench.allocate(slots * sizeof(int32_t));
  size_t rows = 0;
  for (int rank = 0; rank < bench.ranks.total; ++rank) {
    const std::vector<int32_t> routing = draw_routing(options, rank, tokens, skewed);
    rows += std::ranges::count_if(routing, [&](int32_t expert) {
      return expert >= info.firstExpert && expert < info.firstExpert + info.localExperts;
    });
    if (rank == bench.me().rank) bench.copy(indices, routing.data(), slots * sizeof(int32_t));
  }
  const auto element = [&](size_t i) { return sample(i + bench.me().rank * count); };
  std::byte* input = bench.make(type, count, element);
  const auto* weights = reinterpret_cast<float*>(
      bench.make(rfFloat32, slots, [&](size_t i) { return static_cast<float>(1 + i % top_k); }));
  std::byte* received = bench.allocate(rows * row_bytes);
  std::byte* output = bench.allocate(count * size_of(type));
  std::byte* handle = bench.allocate(info.handleBytes);
  auto* counts = reinterpret_cast<int32_t*>(bench.allocate(info.localExperts * sizeof(int32_t)));
  const rfDispatchArgs_t out{sizeof out, tokens,  rows,     type,    rfInt32, input,  nullptr,
                             indices,    nullptr, received, nullptr, nullptr, counts, handle};
  const rfCombineArgs_t back{sizeof back, tokens, rows,   type,    0,      received,
                             weights,     handle, output, nullptr, nullptr};

  const auto count_wrong = [&] {
    const auto factor = static_cast<float>(top_k * (top_k + 1)) / 2;
    uint64_t wrong = 0;
    for (size_t i = 0; const float found : bench.read(output, type, count)) {
      const float wanted = element(i++) * factor;
      wrong += std::abs(found - wanted) <= std::abs(wanted) / 128 ? 0 : 1;
    }
    bench.copy(output, input, count * size_of(type));
    return wrong;
  };
  struct Halves {
    std::string name;
    std::function<void()> dispatch, combine;
    bool checked = true;
  };
  std::vector<Halves> all{
      {"rfDispatch and rfCombine",
       [&] {
         bench.require(rfDispatch(&out, RF_HALF_BOTH, experts, bench.comm(), bench.stream()),
                       "Dispatch");
       },
       [&] {
         bench.require(rfCombine(&back, RF_HALF_BOTH, experts, bench.comm(), bench.stream()),
                       "Combine");
       }}};
  std::optional<GroupedSends> sends;
  if (bench.me().on_gpu() && row_bytes % 16 == 0 &&
      options.replays == 0) {  // a graph cannot hold them
    const Permutation call{tokens,
                           top_k,
                           static_cast<uint32_t>(options.experts),
                           row_bytes,
                           reinterpret_cast<int32_t*>(indices),
                           weights,
                           nullptr,
                           nullptr,
                           nullptr,
                           nullptr,
                           nullptr};
    sends.emplace(bench, bench.peer ? *bench.peer : *bench.ours, type, call, rows);
    all.push_back({bench.peer ? "peer's grouped sends" : "grouped sends",
                   [&] { sends->dispatch(input, received); },
                   [&] { sends->combine(received, output); }});
  }
  const auto copy = [&, from = bench.allocate(slots * row_bytes),
                     to = bench.allocate(slots * row_bytes)] {
    bench.me().on_gpu() ? gpu::copy(to, from, slots * row_bytes, bench.stream())
                        : bench.copy(to, from, slots * row_bytes);
  };
  all.push_back({"a copy of the rows", copy, copy, false});

  std::vector<Way> dispatches;
  std::vector<Way> combines;
  std::vector<Way> both;
  for (const Halves& way : all) {
    dispatches.push_back({way.name, way.dispatch});
    combines.push_back({way.name, way.combine});
    both.push_back({way.name, [&way] { way.dispatch(), way.combine(); }});
    if (way.checked) both.back().count_wrong = count_wrong;
  }
  const std::string what =
      text("{} x {} {} {}", tokens, hidden, name(type), skewed ? "skewed" : "even");
  bench.compare(what + " dispatch", dispatches);
  bench.compare(what + " combine", combines);
  bench.compare(what + " both", both);
  bench.free_all();
}

}  // namespace

void time_experts(Bench& bench, rfDataType_t type) {
  const Options& options = bench.options;
  for (const int hidden : options.hidden) {
    for (const int tokens : options.rows) {
      const rfExpertsConfig_t config{sizeof config, options.experts, options.top_k,
                                     hidden,        tokens,          0};
      rfExpertsInfo_t info{};
      info.size = sizeof info;
      rfExperts_t experts = nullptr;
      bench.require(rfExpertsGetInfo(bench.comm(), &config, &info), "ExpertsGetInfo");
      bench.ranks.require_room(info.hostBytes);
      bench.require(rfExpertsCreate(bench.comm(), &config, &experts), "ExpertsCreate");
      for (const bool skewed : {false, true})
        time_routing(bench, experts, info, type, tokens, hidden, skewed);
      bench.require(rfExpertsDestroy(bench.comm(), experts), "ExpertsDestroy");
    }
  }
}

}  // namespace rf::bench
