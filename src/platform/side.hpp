// Lets one header serve kernels and the CPU. Its functions are marked RF_SIDE_INLINE and lie in
// namespace rf::RF_SIDE, which is rf::kernels under a GPU compiler and rf::cpu under the host's.
// They reach shared memory through <ringfence/device/primitives.h>, and load_two.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)

#include "platform/device.hpp"

#define RF_SIDE kernels
#define RF_SIDE_INLINE RF_DEVICE

namespace rf::kernels {

using namespace device;  // NOLINT(google-build-using-namespace): it is the kernels' vocabulary

RF_DEVICE void load_two(const uint64_t* at, uint64_t& first, uint64_t& second) {
  const Pack pack = load_packet(reinterpret_cast<const std::byte*>(at));
  first = pack.half(0);
  second = pack.half(1);
}

}  // namespace rf::kernels

#else

#include <ringfence/device/primitives.h>

#define RF_SIDE cpu
#define RF_SIDE_INLINE inline

namespace rf::cpu {

using ringfence::detail::acquire_polled;
using ringfence::detail::count_up;
using ringfence::detail::fence_system;
using ringfence::detail::load_relaxed;
using ringfence::detail::pause;
using ringfence::detail::poll;
using ringfence::detail::store_relaxed;
using ringfence::detail::store_two;
using ringfence::detail::write_flush_register;

inline void load_two(const uint64_t* at, uint64_t& first, uint64_t& second) {
  second = poll(at + 1);
  first = poll(at);
}

}  // namespace rf::cpu

#endif
