// Comes before every kernel source when the headers are HIP 5.2's. They count on a macro, a device
// library function and an intrinsic that later toolchains dropped.
#pragma once

#if __clang_major__ > 15

#ifndef __AMDGCN_WAVEFRONT_SIZE
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX8__) && !defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#include <hip/hip_runtime.h>

// The headers ask for sequential consistency in the __threadfence family, and for a release and an
// acquire within the block in __syncthreads. The builtin takes only literals.
extern "C" __device__ __forceinline__ void __atomic_work_item_fence(__cl_mem_fence_flags /*spaces*/,
                                                                    __memory_order order,
                                                                    __memory_scope scope) {
  if (scope == __memory_scope_all_svm_devices) return __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  if (scope == __memory_scope_device) return __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  if (order == __memory_order_acquire) return __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  if (order == __memory_order_release) return __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}

#define atomicInc(at, last) __builtin_amdgcn_atomic_inc32(at, last, __ATOMIC_RELAXED, "agent")

#endif
