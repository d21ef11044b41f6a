// A kernel that breaks every rule, under the names that the rules look for. It is never run.
#include <hip/hip_runtime.h>

namespace {

__device__ __forceinline__ int load(const int* at) { return *at; }
__device__ __forceinline__ int spread_aligned(const int* at) { return load(at + threadIdx.x); }

__device__ __forceinline__ int load_relaxed(int* at) {
  return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
__device__ __forceinline__ int poll(int* at) { return load_relaxed(at); }
__device__ __forceinline__ void fence_system() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, ""); }
__device__ __forceinline__ void store_relaxed(int* at, int value) {
  __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

__device__ __attribute__((noinline)) int complain(int value) { return printf("%d\n", value); }

}  // namespace

__global__ void flawed(const int* data, int* flags, bool ordered) {
  int stack[1024] = {};
  stack[threadIdx.x] = spread_aligned(data);
  const int value = complain(stack[poll(flags + threadIdx.x)]);
  if (ordered) fence_system();
  store_relaxed(flags, value);
}
