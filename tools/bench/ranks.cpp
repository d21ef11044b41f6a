#include "ranks.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "comm/tuned.hpp"
#include "options.hpp"

namespace rf::bench {
namespace {

using Counter = unsigned long long;

/// A Site as it travels between processes.
struct Whereabouts {
  std::array<char, 128> host{};
  std::array<char, 128> name{};
  std::array<char, 32> pci_address{};
  std::array<uint8_t, 16> uuid{};
};

template <size_t N>
void assign(std::array<char, N>& field, const std::string& value) {
  value.copy(field.data(), N - 1);
}

Whereabouts locate(int device) {
  Whereabouts here;
  gethostname(here.host.data(), here.host.size() - 1);
  assign(here.name, model_of(device));
  if (device == kHost) return here;
  const gpu::DeviceInfo& info = gpu::device_info(device);
  assign(here.pci_address, info.pci_address);
  here.uuid = info.uuid;
  return here;
}

std::vector<Site> find_sites(Team& team, const std::vector<LocalRank>& local) {
  std::vector<std::vector<Whereabouts>> by_slot;
  for (const LocalRank& rank : local) by_slot.push_back(team.gather(locate(rank.device)));
  std::vector<Site> sites;
  std::map<std::pair<std::string, std::array<uint8_t, 16>>, size_t> known;
  int rank = 0;
  for (int process = 0; process < team.processes; ++process) {
    for (const std::vector<Whereabouts>& slot : by_slot) {
      const Whereabouts& there = slot[process];
      const auto [entry, is_new] = known.try_emplace({there.host.data(), there.uuid}, sites.size());
      if (is_new) {
        sites.push_back({there.host.data(), there.name.data(), there.pci_address.data(), {}});
      }
      sites[entry->second].ranks.push_back(rank++);
    }
  }
  return sites;
}

/// Has NCCL split this machine into the nodes that RINGFENCE_NODE_SIZES does.
void split_peer_alike(const char* host, int place) {
  const std::vector<int> sizes = Settings::load().node_sizes;
  if (sizes.empty()) return;
  size_t node = 0;
  while ((place -= sizes[std::min(node, sizes.size() - 1)]) >= 0) ++node;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no library that reads it has started
  ::setenv("NCCL_HOSTID", text("{}-{}", host, node).c_str(), 0);
}

}  // namespace

LocalRank::LocalRank(int rank_number, int device_number)
    : rank(rank_number), device(device_number) {
  if (!on_gpu()) return;
  select();
  gpu::load(pattern_kernel(), kPatternThreads);
  stream = gpu::make_stream();
  start = gpu::make_event(true);
  stop = gpu::make_event(true);
  wrong_on_device_ = gpu::allocate(sizeof(Counter));
  wrong_on_host_ = gpu::allocate_pinned(sizeof(Counter));
}

void LocalRank::select() const {
  if (on_gpu()) gpu::set_device(device);
}

gpu::Memory LocalRank::allocate(size_t bytes) const {
  constexpr size_t kPage = 4096;
  select();
  if (on_gpu()) return gpu::allocate(bytes);
  void* memory = std::aligned_alloc(kPage, round_up(bytes, kPage));
  if (memory == nullptr) {
    fail(rfSystemError, "rank {}: cannot allocate {} bytes; lower the largest size", rank, bytes);
  }
  return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
}

uint64_t LocalRank::run(PatternJob job) const {
  constexpr uint64_t kMostBlocks = 2048;
  if (job.count == 0) return 0;
  if (!on_gpu()) return run_on_host(job);
  select();
  const uint64_t blocks = std::min(ceil_div<uint64_t>(job.count, kPatternThreads),
                                   ceil_div<uint64_t>(kMostBlocks, job.parts));
  const bool counts = job.action == Action::Check;
  Counter wrong = 0;
  job.wrong = reinterpret_cast<Counter*>(wrong_on_device_.get());
  std::memcpy(wrong_on_host_.get(), &wrong, sizeof wrong);
  if (counts) gpu::copy(job.wrong, wrong_on_host_.get(), sizeof wrong, stream.get());
  gpu::launch(pattern_kernel(), static_cast<unsigned>(blocks), job.parts, kPatternThreads, &job,
              stream.get());
  if (counts) gpu::copy(wrong_on_host_.get(), job.wrong, sizeof wrong, stream.get());
  gpu::synchronize(stream.get());
  std::memcpy(&wrong, wrong_on_host_.get(), sizeof wrong);
  return wrong;
}

Ranks::Ranks(Team& processes, int per_process, rfBackend_t backend)
    : team(processes), total(processes.processes * per_process) {
  const int gpus = backend == rfBackendHost ? 0 : gpu::device_count();
  if (backend == rfBackendGpu && gpus == 0) {
    fail(rfUnsupported, "the GPU backend was asked for, but there is no GPU: {}",
         gpu::why_no_device());
  }
  const int with_gpu = team.total(gpus > 0 ? 1 : 0);
  if (with_gpu != 0 && with_gpu != team.processes) {
    fail(rfUnsupported, "only {} of {} processes see a GPU; give each one, or use --backend host",
         with_gpu, team.processes);
  }
  const std::vector<Whereabouts> all = team.gather(locate(kHost));
  int before = 0;
  for (int process = 0; process < team.processes; ++process) {
    if (all[process].host != all[team.process].host) continue;
    on_this_host += per_process;
    if (process < team.process) before += per_process;
  }
  static std::once_flag split;  // the threads of -t wait here, so none reads the environment
  std::call_once(split, split_peer_alike, all[team.process].host.data(), before);
  for (int slot = 0; slot < per_process; ++slot) {
    local.emplace_back(team.process * per_process + slot,
                       gpus == 0 ? kHost : (before + slot) % gpus);
  }
  sites = find_sites(team, local);
}

void Ranks::require_room(size_t bytes) const {
  const size_t needed = bytes * on_this_host;
  const auto installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (!on_gpu() && needed > installed) {
    throw UsageError(
        text("the buffers need {} MiB, but this machine has {}; lower the largest size",
             needed >> 20, installed >> 20));
  }
}

}  // namespace rf::bench
