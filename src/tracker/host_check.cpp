#include "tracker/host_check.hpp"

#include <algorithm>
#include <vector>

#include "platform/gpu.hpp"
#include "platform/pointer.hpp"

namespace rf {
namespace {

/// Up to about this size, visiting a buffer's pages is quicker than reading the list of mappings.
constexpr size_t kLargestProbe = size_t{2} << 20;

/// To the kernel, device memory is a protected range, or on AMD one that the CPU may even read.
void reject_device_memory(const Demand& demand, const std::vector<Mapping>& mappings) {
  const bool suspect = mappings.empty() || !mappings[0].readable ||
                       mappings[0].backing == Mapping::Backing::GpuDriver;
  if (!suspect || !gpu::runtime_started()) return;
  const gpu::PointerFacts facts = gpu::query_pointer(demand.address, kHost);
  if (facts.kind == rfMemoryDevice) refuse_device_memory(demand, facts.owner);
}

/// A file backs a mapping from its start, so the last byte that we need tells.
void reject_past_file(const Demand& demand, const std::vector<Mapping>& mappings) {
  for (const Mapping& mapping : mappings) {
    if (mapping.backing != Mapping::Backing::File) continue;
    const uintptr_t last = std::min(mapping.end, demand.address + demand.bytes) - 1;
    if (probe_pages(last, 1, false) == Probe::PastEndOfFile) refuse_past_file(demand);
  }
}

}  // namespace

PointerInfo info_of(const Mapping& mapping) {
  return {.kind = rfMemoryPageable,
          .base = reinterpret_cast<std::byte*>(mapping.start),
          .bytes = mapping.end - mapping.start,
          .readable = mapping.readable,
          .writable = mapping.writable};
}

PointerInfo check_host_memory(const Demand& demand, const AddressSpace& space) {
  const bool write = demand.use == Use::Write;
  if (!space.has_queries() && demand.bytes <= kLargestProbe &&
      probe_pages(demand.address, demand.bytes, write) == Probe::Usable) {
    return info_of(Mapping{demand.address, demand.address + demand.bytes, true, write});
  }
  const std::vector<Mapping> mappings = space.covering(demand.address, demand.bytes);
  reject_device_memory(demand, mappings);
  judge_mappings(demand, mappings);
  reject_past_file(demand, mappings);
  return info_of(mappings[0]);
}

}  // namespace rf
