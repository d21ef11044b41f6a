// One rank's part of a symmetric window: how its owner offers it, and how a peer gets at it.
#pragma once

#include <ringfence/device/handle.h>

#include <string>

#include "tracker/allocations.hpp"
#include "tracker/tracker.hpp"
#include "transport/links.hpp"

namespace rf {

struct PartOffer {
  enum class Memory : uint32_t {
    Device,      ///< ordinary memory of the owner's GPU
    SharedHost,  ///< from rfMemAlloc, so it comes with a descriptor
    Other,       ///< only its process has it, on the owner's kind of device
  };
  Memory memory = Memory::Other;
  uint32_t by_copies = 0;  ///< see Network::expose_by_copies
  uint64_t bytes = 0;
  uint64_t offset = 0;  ///< in its allocation
  uint64_t allocation = 0;
  uint64_t allocation_bytes = 0;
  uint64_t id = 0;       ///< of its Allocation, if it has one
  uint64_t locator = 0;  ///< 0 unless the network has it
  gpu::IpcHandle handle{};
};

/// This rank's own.
struct OwnPart {
  /// Throws if the rank cannot read the buffer. `device` is current.
  OwnPart(const Tracker& tracker, int device, void* buffer, size_t bytes);

  [[nodiscard]] int fd() const { return allocation ? allocation->host_memory.fd().get() : -1; }

  AllocationPtr allocation;  ///< if it is from rfMemAlloc
  gpu::Memory pinned;        // after that, so that it is unpinned first
  CheckedSpan span;
  PartOffer offer;
};

struct MappedPart {
  std::byte* base = nullptr;
  std::shared_ptr<void> owner;
  gpu::Memory pinned;
};

/// For a peer on this node. `maps_gpus`: its GPUs can use each other's ordinary memory. Throws
/// rfUnsupported, with the remedy, if this rank cannot reach the part. `device` is current.
MappedPart map_part(const PartOffer& offer, const Fd& fd, const Neighbour& peer, int device,
                    bool maps_gpus);

}  // namespace rf
