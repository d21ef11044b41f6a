#include "append.hpp"
#include "platform/runtime.hpp"

namespace rf::test {

__global__ void append(Append work) {
  if (blockIdx.x == 1 && blockIdx.y == 2 && threadIdx.x == 3) {
    *work.number = *work.number * 10 + work.digit;
  }
}

const void* append_kernel() { return reinterpret_cast<const void*>(&append); }

}  // namespace rf::test
