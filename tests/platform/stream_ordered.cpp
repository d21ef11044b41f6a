#include "platform/odd_memory.hpp"
#include "platform/owned.hpp"
#include "platform/vendor.hpp"

namespace rf::test {

gpu::Memory allocate_stream_ordered(size_t bytes) {
  const gpu::Stream stream = gpu::make_stream();
  void* data = nullptr;
  if (!gpu::succeeded(hipMallocAsync(&data, bytes, static_cast<hipStream_t>(stream.get())))) {
    return nullptr;
  }
  gpu::synchronize(stream.get());
  return gpu::own(static_cast<std::byte*>(data), [stream](std::byte* owned) {
    gpu::succeeded(hipFreeAsync(owned, static_cast<hipStream_t>(stream.get())));
    gpu::synchronize(stream.get());
  });
}

}  // namespace rf::test
