// The CUDA driver's calls, looked up at run time so that the library loads where there is no
// driver.
#pragma once

#include <cuda.h>

#include "base/error.hpp"
#include "platform/vendor.hpp"

namespace rf::gpu {

/// `Function` is the call's type in CUDA 12.0: a PFN_ name from cudaTypedefs.h.
template <class Function>
Function driver_call(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr);
#endif
  check(status, "looking up a call of the CUDA driver");
  if (function == nullptr) fail(rfDeviceError, "the CUDA driver lacks {}; update it", name);
  return reinterpret_cast<Function>(function);
}

/// The driver and the runtime number their errors alike.
inline void check(CUresult status, const char* doing) {
  if (status != CUDA_SUCCESS) fail_call(static_cast<cudaError_t>(status), doing);
}

}  // namespace rf::gpu
