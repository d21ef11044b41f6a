#include "platform/hsa.hpp"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace rf::gpu::hsa {
namespace {

struct Gpu {
  hsa_agent_t agent;
  std::string slot;  ///< its PCI address up to the function, which numbers partitions
};

/// 0 where the runtime has no answer.
template <class T>
T agent_info(hsa_agent_t agent, int which) {
  T value{};
  const auto status = hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(which), &value);
  return status == HSA_STATUS_SUCCESS ? value : T{};
}

std::vector<Gpu> list_gpus() {
  std::vector<Gpu> found;
  const auto visit = [](hsa_agent_t agent, void* list) {
    if (agent_info<hsa_device_type_t>(agent, HSA_AGENT_INFO_DEVICE) == HSA_DEVICE_TYPE_GPU) {
      const auto domain = agent_info<uint32_t>(agent, HSA_AMD_AGENT_INFO_DOMAIN);
      const auto place = agent_info<uint32_t>(agent, HSA_AMD_AGENT_INFO_BDFID);
      static_cast<std::vector<Gpu>*>(list)->push_back(
          {agent, text("{:04x}:{:02x}:{:02x}.", domain, (place >> 8) & 0xff, (place >> 3) & 0x1f)});
    }
    return HSA_STATUS_SUCCESS;
  };
  hsa_iterate_agents(visit, &found);
  return found;
}

const std::vector<Gpu>& gpus() {
  static const auto& all = *new std::vector<Gpu>(list_gpus());  // asked while the process exits too
  return all;
}

}  // namespace

bool started() {
  uint16_t version = 0;
  return hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) == HSA_STATUS_SUCCESS;
}

Block find_block(void* pointer) {
  hsa_amd_pointer_info_t info{};
  info.size = sizeof info;
  if (hsa_amd_pointer_info(pointer, &info, nullptr, nullptr, nullptr) != HSA_STATUS_SUCCESS) {
    return {};
  }
  uint32_t type = 0;  // the runtime may know more types than its header did
  static_assert(sizeof type == sizeof info.type);
  std::memcpy(&type, &info.type, sizeof type);
  if (type == HSA_EXT_POINTER_TYPE_UNKNOWN || type > static_cast<uint32_t>(amd::HsaType::Virtual)) {
    return {};
  }
  return {static_cast<amd::HsaType>(type), reinterpret_cast<uintptr_t>(info.agentBaseAddress),
          info.sizeInBytes, info.global_flags};
}

bool can_access(std::string_view pci_address, void* pointer) {
  hsa_amd_pointer_info_t info{};
  info.size = sizeof info;
  uint32_t count = 0;
  hsa_agent_t* agents = nullptr;
  const hsa_status_t status = hsa_amd_pointer_info(pointer, &info, std::malloc, &count, &agents);
  const std::unique_ptr<hsa_agent_t, void (*)(void*)> owner(agents, std::free);
  if (status != HSA_STATUS_SUCCESS || agents == nullptr) return false;

  const std::span listed(agents, count);
  bool found = false;
  for (const Gpu& gpu : gpus()) {
    if (!pci_address.starts_with(gpu.slot)) continue;
    found = std::ranges::find(listed, gpu.agent.handle, &hsa_agent_t::handle) != listed.end();
    if (!found) break;
  }
  return found;
}

uint64_t clock_rate(std::string_view pci_address) {
  constexpr int kTimestampFrequency = 0xA016;  // older headers lack its name
  for (const Gpu& gpu : gpus()) {
    if (pci_address.starts_with(gpu.slot))
      return agent_info<uint64_t>(gpu.agent, kTimestampFrequency);
  }
  return 0;
}

bool is_xgmi(uint32_t link_type) { return link_type == HSA_AMD_LINK_INFO_TYPE_XGMI; }

}  // namespace rf::gpu::hsa
