// Unusual kinds of device memory, for tests. Link rf_odd_memory. They belong to the current GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "platform/gpu.hpp"

namespace rf::test {

/// From hipMallocAsync, ready for use on any stream. Null where the runtime has none.
gpu::Memory allocate_stream_ordered(size_t bytes);

enum class Part : uint8_t { Mapped, Hole, ReadOnly, NoAccess };
inline constexpr size_t kPartBytes = size_t{2} << 20;

/// One reservation, with a mapping of its own for each part. Null where the runtime cannot do it.
gpu::Memory map_virtual(const std::vector<Part>& parts);

}  // namespace rf::test
