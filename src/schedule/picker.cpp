#include "schedule/picker.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "schedule/cost.hpp"

namespace rf {
namespace {

constexpr size_t kCollectives = static_cast<size_t>(Collective::Recv) + 1;
/// Class c holds the sizes above 2^(c-1) bytes, up to 2^c.
constexpr size_t kSizeClasses = std::bit_width(kMaxBufferBytes);

// Eager saves a hop. With more than two ranks it pays in bytes on the links, which a machine with
// shared switches feels sooner than the model does. With two it pays only in memory traffic.
constexpr uint64_t kMostEagerBytes = 4 << 10;
constexpr uint64_t kMostEagerPairBytes = 512 << 10;

struct Choice {
  rfAlgorithm_t algorithm = rfAlgoDirect;
  bool eager = false;
};
using Choices = std::array<Choice, kSizeClasses>;

/// The largest call for which a hop takes longer than eager's extra bytes do.
uint64_t eager_limit(const Placement& placement, Collective collective) {
  if (placement.nodes.size() > 1 || placement.ranks == 1 || !cuts_one_buffer(collective)) return 0;
  const Speeds speeds(placement);
  const double hop_in_bytes = speeds.node_latency * speeds.rank;
  if (placement.ranks > 2) {
    return std::min(kMostEagerBytes, static_cast<uint64_t>(hop_in_bytes / (placement.ranks - 2)));
  }
  if (collective != Collective::AllReduce) return kMaxBufferBytes;
  return std::min(kMostEagerPairBytes, static_cast<uint64_t>(hop_in_bytes));
}

/// The algorithm for every size, or rfAlgoAuto if that depends on the size.
rfAlgorithm_t settled(const Placement& placement, Collective collective, rfAlgorithm_t forced,
                      bool reproducible) {
  const bool one_node = placement.nodes.size() == 1;
  if (collective == Collective::Barrier && !one_node) return rfAlgoTree;
  if (!has_algorithms(collective) || (reproducible && reduces(collective))) return rfAlgoDirect;
  if (forced != rfAlgoAuto) return forced;
  // Direct moves no more bytes than a ring, over more links and in fewer hops.
  if (one_node && placement.nodes.front().links.fully_linked) return rfAlgoDirect;
  // Where every rank has a chunk of its own, a tree needs no fewer hops than a ring.
  return cuts_one_buffer(collective) ? rfAlgoAuto : rfAlgoRing;
}

Choices always(rfAlgorithm_t algorithm, uint64_t eager_bytes) {
  Choices choices;
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    const bool eager = algorithm == rfAlgoDirect && uint64_t{1} << size_class <= eager_bytes;
    choices.at(size_class) = {algorithm, eager};
  }
  return choices;
}

Choices ring_or_tree(const Placement& placement, Collective collective) {
  const Speeds speeds(placement);
  const Load ring = estimate_load(placement, collective, rfAlgoRing);
  const Load tree = estimate_load(placement, collective, rfAlgoTree);
  Choices choices;
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    const uint64_t bytes = uint64_t{1} << size_class;
    const bool faster = modelled_us(speeds, tree, bytes) < modelled_us(speeds, ring, bytes);
    choices.at(size_class).algorithm = faster ? rfAlgoTree : rfAlgoRing;
  }
  return choices;
}

/// Among a few nodes, a short call takes one hop.
void shorten(const Placement& placement, Collective collective, Choices& choices) {
  constexpr uint64_t kMostBytesAlike = 32 << 10;  // where the links carry no more for it
  const uint64_t most =
      placement.ranks > 2 && cuts_one_buffer(collective) ? kMostEagerBytes : kMostBytesAlike;
  for (size_t size_class = 0; uint64_t{1} << size_class <= most; ++size_class) {
    choices.at(size_class) = {rfAlgoDirect, true};
  }
}

void follow(const Placement& placement, Collective collective, const Tuning::Rule& rule,
            Choices& choices) {
  const bool can_be_eager =
      links_all_pairs(placement) || (placement.nodes.size() == 1 && cuts_one_buffer(collective));
  for (size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    if (!rule.covers(collective, uint64_t{1} << size_class)) continue;
    choices.at(size_class) = {rule.algorithm,
                              rule.eager && rule.algorithm == rfAlgoDirect && can_be_eager};
  }
}

}  // namespace

struct Picker::Table {
  std::array<Choices, kCollectives> choices;
};

Picker::Picker(const Placement& placement, rfAlgorithm_t forced, bool reproducible,
               std::span<const Tuning::Rule> rules) {
  auto table = std::make_shared<Table>();
  for (size_t index = 0; index < kCollectives; ++index) {
    const auto collective = static_cast<Collective>(index);
    const rfAlgorithm_t algorithm = settled(placement, collective, forced, reproducible);
    table->choices.at(index) = algorithm == rfAlgoAuto
                                   ? ring_or_tree(placement, collective)
                                   : always(algorithm, eager_limit(placement, collective));
    if (!has_algorithms(collective) || forced != rfAlgoAuto ||
        (reproducible && reduces(collective)))
      continue;
    if (links_all_pairs(placement)) shorten(placement, collective, table->choices.at(index));
    for (const Tuning::Rule& rule : rules)
      follow(placement, collective, rule, table->choices.at(index));
  }
  table_ = std::move(table);
}

Shape Picker::pick(Collective collective, uint64_t bytes, bool rounds_once) const {
  const size_t size_class = std::bit_width(std::clamp<uint64_t>(bytes, 1, kMaxBufferBytes) - 1);
  Choice choice = table_->choices.at(static_cast<size_t>(collective)).at(size_class);
  if (rounds_once) choice.algorithm = rfAlgoDirect;
  return {.collective = collective, .algorithm = choice.algorithm, .eager = choice.eager};
}

}  // namespace rf
