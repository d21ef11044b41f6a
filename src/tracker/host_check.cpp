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
void reject_device_memory(const Request& request, const std::vector<Mapping>& mappings) {
  const bool suspect = mappings.empty() || !mappings[0].readable ||
                       mappings[0].backing == Mapping::Backing::GpuDriver;
  if (!suspect || !gpu::runtime_started()) return;
  const gpu::PointerFacts facts = gpu::query_pointer(request.address, kHost);
  if (facts.kind == rfMemoryDevice) refuse_device_memory(request, facts.owner);
}

/// A file backs a mapping from its start, so the last byte that we need tells.
void reject_past_file(const Request& request, const std::vector<Mapping>& mappings) {
  for (const Mapping& mapping : mappings) {
    if (mapping.backing != Mapping::Backing::File) continue;
    const uintptr_t last = std::min(mapping.end, request.address + request.bytes) - 1;
    if (probe_pages(last, 1, false) == Probe::PastEndOfFile) refuse_past_file(request);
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

PointerInfo check_host_memory(const Request& request, const AddressSpace& space) {
  const bool write = request.use == Use::Write;
  if (!space.has_queries() && request.bytes <= kLargestProbe &&
      probe_pages(request.address, request.bytes, write) == Probe::Usable) {
    return info_of(Mapping{request.address, request.address + request.bytes, true, write});
  }
  const std::vector<Mapping> mappings = space.covering(request.address, request.bytes);
  reject_device_memory(request, mappings);
  judge_mappings(request, mappings);
  reject_past_file(request, mappings);
  return info_of(mappings[0]);
}

}  // namespace rf
