// One file builds them all, since a compiler takes longer over the runtime's headers than over one.
#include "stages/gpu/combine.hpp"
#include "stages/gpu/dispatch.hpp"
#include "stages/gpu/fused_norm.hpp"
#include "stages/gpu/puts.hpp"
#include "stages/gpu/quantized.hpp"

namespace rf::stages {
namespace {

template <rfDataType_t Type>
const void* kernel_for(KernelName name) {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  switch (name) {
    case KernelName::FusedNorm:
      return address(kernels::ringfence_all_reduce_rms_norm<Type, true>);
    case KernelName::RaggedFusedNorm:
      return address(kernels::ringfence_all_reduce_rms_norm<Type, false>);
    case KernelName::Widen:
      return address(kernels::ringfence_widen<Type>);
    case KernelName::Normalize:
      return address(kernels::ringfence_normalize<Type>);
    case KernelName::Quantize:
      return address(kernels::ringfence_quantize<Type>);
    case KernelName::ReduceQuantized:
      return address(kernels::ringfence_reduce_quantized<Type>);
    case KernelName::Dequantize:
      return address(kernels::ringfence_dequantize<Type>);
    case KernelName::Put:
      return address(kernels::ringfence_put_signal);
    case KernelName::Wait:
      return address(kernels::ringfence_wait_signal);
    case KernelName::CheckTurn:
      return address(kernels::ringfence_check_turn);
    case KernelName::DispatchSend:
      return address(kernels::ringfence_dispatch_send);
    case KernelName::DispatchRecv:
      return address(kernels::ringfence_dispatch_recv);
    case KernelName::CombineSend:
      return address(kernels::ringfence_combine_send);
    case KernelName::CombineRecv:
      return address(kernels::ringfence_combine_recv);
  }
  return nullptr;
}

}  // namespace

const void* find_kernel(KernelName name, rfDataType_t type) {
  return type == rfFloat16    ? kernel_for<rfFloat16>(name)
         : type == rfBfloat16 ? kernel_for<rfBfloat16>(name)
                              : kernel_for<rfFloat32>(name);
}

}  // namespace rf::stages
