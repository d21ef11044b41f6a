#include "comm/estimate.hpp"

#include <algorithm>
#include <array>

#include "schedule/cost.hpp"
#include "schedule/rails.hpp"

namespace rf {

double estimate_us(const Engine& engine, const Job& job) {
  if (job.is_send_recv()) return estimate_us(engine, job.peer_queues);
  if (job.scheduled) return estimate_us(engine.placement(), job.shape, job.signature.bytes());
  return Speeds(engine.placement()).node_latency;  // the ranks only compare their calls
}

double estimate_us(const Engine& engine, std::span<const Transfers> lists) {
  const Placement& placement = engine.placement();
  const int rank = engine.mesh().rank();
  const std::vector<int>& node = placement.nodes[position_of(placement, rank).node].ranks;
  Load load{.chunk = 0};
  std::array<double, 2> near{};  // bytes received, and bytes sent
  std::array<double, 2> far{};
  for (const Transfers& transfers : lists) {
    for (const Transfer& transfer : transfers) {
      if (transfer.peer == rank) continue;
      const bool local = std::ranges::binary_search(node, transfer.peer);
      const auto bytes = static_cast<double>(transfer.buffer.size());
      (local ? load.node_hops : load.network_hops) = 1;
      (local ? near : far).at(transfer.sends() ? 1 : 0) += bytes;
      if (local) load.link = std::max(load.link, bytes);
    }
  }
  load.rank = std::ranges::max(near);
  load.network = std::ranges::max(far);
  return modelled_us(Speeds(placement), load, 1);
}

}  // namespace rf
