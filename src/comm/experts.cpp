#include "comm/experts.hpp"

#include "base/sized.hpp"
#include "comm/composite.hpp"
#include "comm/engine.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

namespace protocol = ringfence::detail;
using stages::ExpertsRoute;
using stages::ExpertsTurn;

constexpr int kMostExpertsHidden = 1 << 20;
constexpr int kMostTokens = 1 << 20;
constexpr uint64_t kRowAlignment = 128;

struct Mirror {
  int gateway;
  uint32_t index;  ///< among the gateway's
};

/// A node's ranks take the other nodes' ranks in turn, so on equal nodes a token stays on its rail.
Mirror mirror_of(int sender, const Placement::Node& node) {
  const auto order = static_cast<size_t>(
      sender - (std::ranges::lower_bound(node.ranks, sender) - node.ranks.begin()));
  return {node.ranks[order % node.ranks.size()], static_cast<uint32_t>(order / node.ranks.size())};
}

size_t table_bytes(const Engine& engine) {
  return sizeof(ExpertsTurn) + engine.placement().ranks * sizeof(ExpertsRoute);
}

/// After the window's join.
void lay_routes(const Engine& engine, Experts& experts) {
  stages::Exchange& exchange = experts.exchange;
  const Placement& placement = engine.placement();
  const int rank = engine.mesh().rank();
  const Placement::Node& home = placement.nodes[position_of(placement, rank).node];
  const auto part = [&](int peer) { return engine.symmetric().reach(exchange.window, peer); };
  const auto offset = [&](const Mirror& mirror) {
    return (1 + mirror.index) * experts.outbox_bytes;
  };

  std::vector<ExpertsRoute> routes(placement.ranks);
  for (const Placement::Node& node : placement.nodes) {
    for (const int peer : node.ranks) {
      auto* memory = reinterpret_cast<std::byte*>(part(peer).base);
      ExpertsRoute& route = routes[peer] = {memory, memory, part(peer).locator, 0, -1, false};
      if (&node == &home) continue;
      const Mirror theirs = mirror_of(peer, home);
      const Mirror mine = mirror_of(rank, node);
      route.outbox = reinterpret_cast<std::byte*>(part(theirs.gateway).base) + offset(theirs);
      route.mirror = part(mine.gateway).locator + offset(mine);
      route.gateway = mine.gateway;
      route.is_gateway = mine.gateway == peer;
      experts.remote.push_back({peer, exchange.counter, 1});
      if (theirs.gateway == rank) experts.mirrored.push_back(experts.remote.back());
    }
  }
  const ExpertsTurn first{};
  std::byte* tables = experts.tables.get();
  engine.executor().upload(tables, &first, sizeof first);
  engine.executor().upload(tables + sizeof first, routes.data(), routes.size() * sizeof routes[0]);
  exchange.comm = engine.tables().handle();
  exchange.turn = reinterpret_cast<ExpertsTurn*>(tables);
  exchange.routes = reinterpret_cast<ExpertsRoute*>(tables + sizeof first);
  exchange.memory = routes[rank].memory;
}

/// Returns the window's memory, which `release_allocation` must get.
AllocationPtr allocate_experts(const Engine& engine, Experts& experts) {
  // Earlier experts with this counter may have ended between two halves.
  for (int peer = 0; peer < engine.placement().ranks; ++peer) {
    if (peer != engine.mesh().rank() && engine.links().local_link_to(peer) < 0)
      engine.tables().forget_signals(peer, experts.exchange.counter);
  }
  experts.tables = allocate_internal(engine.device(), table_bytes(engine));
  return make_allocation(experts.memory_device, experts.memory_bytes);
}

}  // namespace

Experts::Experts(const Engine& engine, const rfExpertsConfig_t& config) {
  const Placement& placement = engine.placement();
  const auto ranks = static_cast<uint32_t>(placement.ranks);
  require_range("the number of ranks", ranks, 1, kMaxOneSidedRanks);
  require_range("experts", config.experts, 1, stages::kMaxExperts);
  require_range("topK", config.topK, 1, stages::kMaxTopK);
  require_range("hidden", config.hidden, 1, kMostExpertsHidden);
  require_range("maxTokens", config.maxTokens, 1,
                std::min<int64_t>(kMostTokens, INT32_MAX / ranks / config.topK));

  stages::ExpertsLayout& layout = exchange.layout;
  layout.experts = config.experts;
  layout.per_rank = ceil_div(layout.experts, ranks);
  layout.top_k = config.topK;
  layout.hidden = config.hidden;
  layout.max_tokens = config.maxTokens;
  const size_t all_rows = size_t{ranks} * layout.slots();
  info.size = sizeof info;
  info.maxRows = config.maxRows == 0 ? all_rows : std::min(config.maxRows, all_rows);
  info.handleBytes = sizeof(stages::HandleHeader) +
                     round_up<size_t>(layout.slots() + info.maxRows, 2) * sizeof(uint32_t);
  info.firstExpert =
      static_cast<int>(std::min(engine.mesh().rank() * layout.per_rank, layout.experts));
  info.localExperts =
      static_cast<int>(std::min(layout.per_rank, layout.experts - info.firstExpert));

  layout.row_stride =
      static_cast<uint32_t>(round_up(layout.tail_at(2) + sizeof(stages::RowStamp), kRowAlignment));
  layout.slots_at = round_up((layout.experts + 1) * sizeof(uint32_t), kRowAlignment);
  layout.rows_at =
      round_up(layout.slots_at + layout.slots() * sizeof(stages::TokenSlot), kRowAlignment);
  outbox_bytes = layout.rows_at + uint64_t{layout.max_tokens} * layout.row_stride;
  exchange.spans_nodes = placement.nodes.size() > 1;
  size_t mirrors = 0;
  for (const Placement::Node& node : placement.nodes) {
    mirrors = std::max(mirrors, ceil_div(ranks - node.ranks.size(), node.ranks.size()));
  }
  layout.returns_at = (1 + mirrors) * outbox_bytes;
  layout.bank_bytes =
      layout.returns_at +
      (layout.slots() + (exchange.spans_nodes ? info.maxRows : 0)) * layout.row_stride;
  const uint64_t bytes = 2 * layout.bank_bytes;
  if (bytes >> locator::kOffsetBits != 0) {
    fail(rfInvalidArgument,
         "these experts need {} bytes on each rank, and the limit is 128 GiB; lower maxTokens or "
         "maxRows",
         bytes);
  }

  const Network* network = engine.links().network();
  if (engine.maps_gpus() && (network == nullptr || network->reaches_gpu()))
    memory_device = engine.device();
  memory_bytes = memory_device == kHost ? bytes : round_up(bytes, gpu::kLargePage);
  (memory_device == kHost ? info.hostBytes : info.deviceBytes) += memory_bytes;
  (engine.device() == kHost ? info.hostBytes : info.deviceBytes) += table_bytes(engine);
}

uint32_t ExpertsRegistry::take_counter() {
  const std::scoped_lock lock(mutex_);
  uint32_t counter = protocol::kFirstOwnCounter;
  while (taken_counters_.contains(counter)) ++counter;
  if (counter == protocol::kCounters) {
    fail(rfInvalidUsage, "{} sets of experts exist, which is the limit", taken_counters_.size());
  }
  taken_counters_.insert(counter);
  return counter;
}

void ExpertsRegistry::forget(WindowHandle handle, uint32_t counter) {
  const std::scoped_lock lock(mutex_);
  taken_counters_.erase(counter);
  all_.erase(handle);
}

std::function<void()> ExpertsRegistry::create(const Engine& engine, const rfExpertsConfig_t* config,
                                              WindowHandle& handle) {
  std::shared_ptr<Experts> experts;
  AllocationPtr memory;
  std::string terms;
  uint32_t counter = 0;
  handle = engine.symmetric().add(SymmetricWindows::Kind::Experts, [&] {
    experts = std::make_shared<Experts>(engine, read_sized(config, "config"));
    experts->exchange.counter = counter = take_counter();
    terms = text("{} experts, top {}, hidden size {}, at most {} tokens and {} rows (set {})",
                 config->experts, config->topK, config->hidden, config->maxTokens,
                 experts->info.maxRows, counter - protocol::kFirstOwnCounter);
    memory = allocate_experts(engine, *experts);
    return std::span(memory->data, 2 * experts->exchange.layout.bank_bytes);
  });
  // Once peers have found it, it lives as long as one of their windows does, and is nobody's to
  // use.
  const std::shared_ptr<void> release(nullptr, [memory](void*) {
    if (memory) release_allocation(memory->data);
  });
  return [this, &engine, experts, handle, terms, counter, release] {
    try {
      engine.symmetric().join(handle, terms);
      experts->exchange.window = handle;
      lay_routes(engine, *experts);
    } catch (...) {
      forget(handle, counter);
      throw;
    }
    const std::scoped_lock lock(mutex_);
    all_[handle] = experts;
  };
}

void ExpertsRegistry::destroy(const Engine& engine, WindowHandle handle) {
  const std::shared_ptr<const Experts> experts = find(handle);
  forget(handle, experts->exchange.counter);
  std::unique_lock lock(mutex_);
  kept_.push_back(experts);
  lock.unlock();
  engine.symmetric().remove(handle);
  if (engine.watchdog().call_failed() || !engine.executor().idle()) return;
  lock.lock();
  std::erase(kept_, experts);
}

std::shared_ptr<const Experts> ExpertsRegistry::find(WindowHandle handle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = all_.find(handle);
  if (found == all_.end()) {
    fail(rfInvalidHandle,
         "the experts aren't ones that this rank's communicator has, or were destroyed");
  }
  return found->second;
}

}  // namespace rf
