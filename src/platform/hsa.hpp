// What HIP doesn't tell, from the HSA runtime under it. HIP starts that runtime; we only ask.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "platform/amd_rules.hpp"

namespace rf::gpu::hsa {

bool started();

struct Block {
  amd::HsaType type = amd::HsaType::Unknown;
  uintptr_t base = 0;
  size_t bytes = 0;
  uint32_t global_flags = 0;
};
Block find_block(void* pointer);

/// Whether the GPU at that address has the memory mapped. HIP doesn't say which partition of a GPU
/// is its device, so all of them must.
bool can_access(std::string_view pci_address, void* pointer);

/// The wall clock's rate in Hz, or 0.
uint64_t clock_rate(std::string_view pci_address);

/// Takes a link type from hipExtGetLinkTypeAndHopCount.
bool is_xgmi(uint32_t link_type);

}  // namespace rf::gpu::hsa
