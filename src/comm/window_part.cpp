#include "comm/window_part.hpp"

#include "base/error.hpp"

namespace rf {

OwnPart::OwnPart(const Tracker& tracker, int device, void* buffer, size_t bytes)
    : allocation(find_allocation(buffer)) {
  const bool shared = allocation && allocation->device == kHost;
  if (shared && device != kHost)
    pinned = gpu::pin(allocation->data, allocation->host_memory.size());
  span = tracker.check("buff", buffer, bytes, 1, Use::Read);
  const PointerInfo& known = span.allocation();
  auto* start = static_cast<std::byte*>(buffer);
  offer.bytes = offer.allocation_bytes = bytes;
  if (allocation) offer.id = allocation->id;
  if (shared) {
    offer.memory = PartOffer::Memory::SharedHost;
    start = allocation->data;
    offer.allocation_bytes = allocation->host_memory.size();
  } else if (device != kHost && known.exportable && known.device == device) {
    offer.memory = PartOffer::Memory::Device;
    start = known.base;
    offer.allocation_bytes = known.bytes;
    offer.handle = gpu::export_memory(start).value_or(gpu::IpcHandle{});
  }
  offer.allocation = reinterpret_cast<uintptr_t>(start);
  offer.offset = static_cast<std::byte*>(buffer) - start;
}

MappedPart map_part(const PartOffer& offer, const Fd& fd, const Neighbour& peer, int device,
                    bool maps_gpus) {
  using Memory = PartOffer::Memory;
  const auto refuse = [&](const char* why, const char* remedy) {
    fail(rfUnsupported, "rank {}'s part of the window cannot be mapped: {}; use memory from {}",
         peer.rank, why, remedy);
  };
  if (offer.offset > offer.allocation_bytes ||
      offer.bytes > offer.allocation_bytes - offer.offset) {
    fail(rfRemoteError, "rank {} offered a window that lies outside its memory", peer.rank);
  }
  const bool on_gpu = device != kHost;
  if (offer.memory != Memory::SharedHost && (peer.on_gpu != on_gpu || (on_gpu && !maps_gpus))) {
    refuse("the two ranks have no coherent peer mapping", "rfMemAllocOn with RF_DEVICE_HOST");
  }
  auto* start = reinterpret_cast<std::byte*>(offer.allocation);
  MappedPart part;
  if (peer.same_process) {
    // Between processes a mapping keeps the memory alive. Here only the library's own can be kept.
    const AllocationPtr allocation = find_allocation(start + offer.offset);
    if (!allocation || allocation->id != offer.id)
      refuse("within one process, that memory could be freed under a put", "rfMemAlloc");
    // The owner may have been given another GPU's.
    if (offer.memory == Memory::Other && on_gpu) {
      (void)Tracker(device).check("the peer's part", start, offer.bytes, 1, Use::Write);
    }
    part.owner = std::const_pointer_cast<Allocation>(allocation);
  } else if (offer.memory == Memory::SharedHost) {
    const auto memory =
        std::make_shared<SharedMemory>(SharedMemory::map(fd, 0, offer.allocation_bytes, true));
    start = memory->data();
    part.owner = memory;
  } else {
    const bool exported = offer.handle != gpu::IpcHandle{};
    const gpu::Memory memory =
        exported ? gpu::import_memory(offer.handle, offer.allocation_bytes) : nullptr;
    if (!memory) refuse("that memory cannot be shared between processes", "rfMemAlloc");
    start = memory.get();
    part.owner = memory;
  }
  if (offer.memory == Memory::SharedHost && on_gpu) {
    part.pinned = gpu::pin(start, offer.allocation_bytes);
    start = part.pinned.get();
  }
  part.base = start + offer.offset;
  return part;
}

}  // namespace rf
