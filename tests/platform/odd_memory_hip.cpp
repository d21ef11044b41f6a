#include "platform/odd_memory.hpp"
#include "platform/owned.hpp"
#include "platform/vendor.hpp"

namespace rf::test {

using gpu::succeeded;

gpu::Memory map_virtual(const std::vector<Part>& parts) {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location.type = hipMemLocationTypeDevice;
  properties.location.id = gpu::current_device();

  const size_t bytes = parts.size() * kPartBytes;
  void* base = nullptr;
  if (!succeeded(hipMemAddressReserve(&base, bytes, 0, nullptr, 0)) || base == nullptr) return {};
  const auto mapped = std::make_shared<std::vector<std::byte*>>();
  gpu::Memory memory = gpu::own(static_cast<std::byte*>(base), [mapped, bytes](std::byte* owned) {
    for (std::byte* part : *mapped) succeeded(hipMemUnmap(part, kPartBytes));
    succeeded(hipMemAddressFree(owned, bytes));
  });

  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i] == Part::Hole) continue;
    std::byte* part = memory.get() + i * kPartBytes;
    hipMemGenericAllocationHandle_t handle{};
    if (!succeeded(hipMemCreate(&handle, kPartBytes, &properties, 0))) return {};
    const bool placed = succeeded(hipMemMap(part, kPartBytes, 0, handle, 0));
    succeeded(hipMemRelease(handle));  // the mapping keeps the memory
    // HIP 6 reports success even if the driver refused, and then crashes in hipMemUnmap.
    if (!placed || gpu::vendor::bytes_from(part) != kPartBytes) return {};
    mapped->push_back(part);
    if (parts[i] == Part::NoAccess) continue;
    const hipMemAccessDesc access{properties.location, parts[i] == Part::ReadOnly
                                                           ? hipMemAccessFlagsProtRead
                                                           : hipMemAccessFlagsProtReadWrite};
    if (!succeeded(hipMemSetAccess(part, kPartBytes, &access, 1))) return {};
  }
  return memory;
}

}  // namespace rf::test
