#include "platform/odd_memory.hpp"

namespace rf::test {

gpu::Memory allocate_stream_ordered(size_t /*bytes*/) { return nullptr; }
gpu::Memory map_virtual(const std::vector<Part>& /*parts*/) { return nullptr; }

}  // namespace rf::test
