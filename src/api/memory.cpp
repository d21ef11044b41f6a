// The C API: allocating, registering and asking about memory.
#include "api/boundary.hpp"
#include "comm/engine.hpp"
#include "comm/meetings.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

namespace {

void allocate(void** ptr, size_t size, int device) {
  if (size == 0) return;
  const AllocationPtr allocation = make_allocation(device, size);
  *ptr = allocation->data;
  for (const auto& comm : all_communicators()) {
    if (const Engine* engine = comm->engine_if_made()) engine->windows().share({&allocation, 1});
  }
}

}  // namespace

rfResult_t rfMemAlloc(void** ptr, size_t size) {
  return guarded([&] {
    required(ptr, "ptr") = nullptr;
    allocate(ptr, size, default_device(Settings::load()));
  });
}

rfResult_t rfMemAllocOn(void** ptr, size_t size, int device) {
  return guarded([&] {
    required(ptr, "ptr") = nullptr;
    check_device(device);
    allocate(ptr, size, device);
  });
}

rfResult_t rfMemFree(void* ptr) {
  return guarded([&] {
    if (ptr == nullptr) return;
    const AllocationPtr allocation = release_allocation(ptr);
    for (const auto& comm : all_communicators()) {
      if (const Engine* engine = comm->engine_if_made()) engine->windows().withdraw(*allocation);
    }
  });
}

rfResult_t rfCommRegister(rfComm_t comm, void* buff, size_t size, void** handle) {
  return with_communicator(comm, [&](const auto& found) {
    required(handle, "handle") = nullptr;
    const Engine& engine = found->engine();
    if (size == 0) return;
    const gpu::DeviceScope scope(found->device());
    const CheckedSpan buffer = engine.tracker().check("buff", buff, size, 1, Use::Read);
    *handle = reinterpret_cast<void*>(engine.windows().add_registration(buffer));
  });
}

rfResult_t rfCommDeregister(rfComm_t comm, void* handle) {
  return with_communicator(comm, [&](const auto& found) {
    if (handle == nullptr) return;
    found->engine().windows().remove_registration(reinterpret_cast<uintptr_t>(handle));
  });
}

rfResult_t rfPointerGetInfo(const void* ptr, rfPointerInfo_t* info) {
  return guarded([&] {
    const PointerInfo known = describe_pointer(ptr);
    const rfPointerInfo_t whole{sizeof whole,          known.base,
                                known.bytes,           known.kind,
                                known.device,          known.readable ? 1 : 0,
                                known.writable ? 1 : 0};
    copy_sized(info, &whole, sizeof whole, "info");
  });
}
