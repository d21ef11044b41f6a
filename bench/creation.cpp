// What creating a communicator costs one rank, short of its links, as the ranks grow. Time, memory
// and bytes sent must grow no faster than they do.
#include <malloc.h>

#include <fstream>
#include <string>

#include "comm/roster.hpp"
#include "schedule/picker.hpp"
#include "simulated_ranks.hpp"
#include "suites.hpp"

namespace rf::micro {
namespace {

constexpr int kNodeRanks = 8;

double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes * 1024;
}

/// How far the process's resident memory has risen since this was made.
class PeakMemory {
 public:
  PeakMemory() {
    ::malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << "5";  // forgets the peak so far
    before_ = status_bytes("VmRSS:");
  }
  [[nodiscard]] double bytes() const { return status_bytes("VmHWM:") - before_; }

 private:
  double before_;
};

benchmark::Counter in_bytes(double bytes) {
  return {bytes, benchmark::Counter::kDefaults, benchmark::Counter::kIs1024};
}

Settings in_nodes() {
  Settings settings;
  settings.interfaces = "=lo";
  settings.node_sizes = {kNodeRanks};
  return settings;
}

NodeLinks node_links() { return plan_node(std::vector<Seat>(kNodeRanks), ""); }

void plan(const Roster& roster, const Placement& placement, const Settings& settings, int rank) {
  const Picker picker(placement, settings.algorithm, settings.reproducible);
  benchmark::DoNotOptimize(choose_sizing(placement, roster.census(), settings));
  benchmark::DoNotOptimize(neighbours(placement, rank));
  benchmark::DoNotOptimize(roster.cores());
  benchmark::DoNotOptimize(build_schedule(placement, picker.pick(Collective::AllReduce, 8), rank));
}

/// The busiest: its process serves the unique id, and it leads the all-gather of the nodes' plans.
void time_first_rank(benchmark::State& state) {
  const auto ranks = static_cast<int>(state.range(0));
  const Settings settings = in_nodes();
  const Introduction self = introduce(kHost, 0, settings);
  while (state.KeepRunning()) {
    state.PauseTiming();
    SimulatedRanks others(ranks, self.info, kNodeRanks, encode_plan(node_links()));
    const PeakMemory memory;
    state.ResumeTiming();

    const Deadline deadline(60);
    const rfUniqueId id = make_unique_id(settings.interfaces);
    others.start(id);
    const auto mesh = Mesh::meet(id, 0, ranks, self, deadline);
    const Roster roster(*mesh, settings);
    plan(roster, roster.place(*mesh, settings, deadline), settings, 0);
    const uint64_t sent = others.finish(*mesh, deadline);

    state.counters["memory"] = in_bytes(memory.bytes());
    state.counters["sent"] = in_bytes(static_cast<double>(sent));
  }
}

/// An all-gather in which every rank says what the caller does, but for its number.
int echo(void* context, const void* send, void* recv, size_t bytes) {
  auto& [ranks, calls] = *static_cast<std::pair<int, int>*>(context);
  for (int32_t rank = 0; rank < ranks; ++rank) {
    std::byte* entry = static_cast<std::byte*>(recv) + rank * bytes;
    std::memcpy(entry, send, bytes);
    if (calls == 0) std::memcpy(entry + offsetof(Claim, rank), &rank, sizeof rank);
  }
  ++calls;
  return 0;
}

/// What every rank does with the roster, without any traffic.
void time_any_rank(benchmark::State& state) {
  const auto ranks = static_cast<int>(state.range(0));
  const Settings settings = in_nodes();
  const Introduction self = introduce(kHost, 0, settings);
  const NodeLinks links = node_links();
  const PeakMemory memory;
  while (state.KeepRunning()) {
    std::pair progress{ranks, 0};
    const auto mesh = Mesh::meet(echo, &progress, ranks - 1, ranks, self);
    Placement placement{{}, ranks};
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank % kNodeRanks == 0) placement.nodes.push_back({{}, links});
      placement.nodes.back().ranks.push_back(rank);
    }
    plan(Roster(*mesh, settings), placement, settings, ranks - 1);
  }
  state.counters["memory"] = in_bytes(memory.bytes());
}

}  // namespace

void add_creation() {
  for (auto* added : {add("creation/first_rank", time_first_rank)->Iterations(1),
                      add("creation/any_rank", time_any_rank)->Arg(kMaxRanks)}) {
    added->Arg(512)->Arg(5120)->MeasureProcessCPUTime()->Unit(benchmark::kMillisecond);
  }
}

}  // namespace rf::micro
