// CUDA has virtual memory only in the driver's API.
#include <cudaTypedefs.h>

#include "platform/cuda_driver.hpp"
#include "platform/odd_memory.hpp"
#include "platform/owned.hpp"

namespace rf::test {

using gpu::driver_call;

gpu::Memory map_virtual(const std::vector<Part>& parts) {
  const gpu::DeviceScope scope(gpu::current_device());
  const auto reserve = driver_call<PFN_cuMemAddressReserve_v10020>("cuMemAddressReserve");
  const auto unreserve = driver_call<PFN_cuMemAddressFree_v10020>("cuMemAddressFree");
  const auto create = driver_call<PFN_cuMemCreate_v10020>("cuMemCreate");
  const auto release = driver_call<PFN_cuMemRelease_v10020>("cuMemRelease");
  const auto map = driver_call<PFN_cuMemMap_v10020>("cuMemMap");
  const auto unmap = driver_call<PFN_cuMemUnmap_v10020>("cuMemUnmap");
  const auto set_access = driver_call<PFN_cuMemSetAccess_v10020>("cuMemSetAccess");

  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = gpu::current_device();

  const size_t bytes = parts.size() * kPartBytes;
  CUdeviceptr base = 0;
  if (reserve(&base, bytes, 0, 0, 0) != CUDA_SUCCESS) return {};
  const auto mapped = std::make_shared<std::vector<CUdeviceptr>>();
  gpu::Memory memory = gpu::own(reinterpret_cast<std::byte*>(base), [=](std::byte* /*owned*/) {
    for (const CUdeviceptr part : *mapped) unmap(part, kPartBytes);
    unreserve(base, bytes);
  });

  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i] == Part::Hole) continue;
    const CUdeviceptr part = base + i * kPartBytes;
    CUmemGenericAllocationHandle handle = 0;
    if (create(&handle, kPartBytes, &properties, 0) != CUDA_SUCCESS) return {};
    const bool placed = map(part, kPartBytes, 0, handle, 0) == CUDA_SUCCESS;
    release(handle);  // the mapping keeps the memory
    if (!placed) return {};
    mapped->push_back(part);
    if (parts[i] == Part::NoAccess) continue;
    const CUmemAccessDesc access{properties.location, parts[i] == Part::ReadOnly
                                                          ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                          : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (set_access(part, kPartBytes, &access, 1) != CUDA_SUCCESS) return {};
  }
  return memory;
}

}  // namespace rf::test
