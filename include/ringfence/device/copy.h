// Copies bytes with many threads, as widely as the two addresses allow.
#ifndef RINGFENCE_DEVICE_COPY_H
#define RINGFENCE_DEVICE_COPY_H

#include <ringfence/device/primitives.h>

namespace ringfence::detail {

/// Both addresses are aligned for a Unit.
template <class Unit>
RF_DEVICE_INLINE void copy_units(unsigned char* to, const unsigned char* from, size_t units,
                                 size_t thread, size_t threads) {
  auto* target = reinterpret_cast<Unit*>(to);
  const auto* source = reinterpret_cast<const Unit*>(from);
  size_t i = thread;
  for (; i + 3 * threads < units; i += 4 * threads) {  // four loads in flight
    const Unit a = source[i];
    const Unit b = source[i + threads];
    const Unit c = source[i + 2 * threads];
    const Unit d = source[i + 3 * threads];
    target[i] = a;
    target[i + threads] = b;
    target[i + 2 * threads] = c;
    target[i + 3 * threads] = d;
  }
  for (; i < units; i += threads) target[i] = source[i];
}

/// Each of `threads` calls, with its own number. No byte outside the two ranges is touched.
RF_DEVICE_INLINE void copy(void* to, const void* from, size_t bytes, size_t thread,
                           size_t threads) {
  auto* target = static_cast<unsigned char*>(to);
  const auto* source = static_cast<const unsigned char*>(from);
  const auto address = reinterpret_cast<uintptr_t>(to);
  const uintptr_t skew = address ^ reinterpret_cast<uintptr_t>(from);
  const size_t unit = skew % 16 == 0 ? 16 : skew % 4 == 0 ? 4 : 1;
  const size_t to_boundary = (0 - address) & (unit - 1);
  const size_t head = to_boundary < bytes ? to_boundary : bytes;
  const size_t body = (bytes - head) & ~(unit - 1);
  if (unit == 16) {
    copy_units<uint4>(target + head, source + head, body / 16, thread, threads);
  } else if (unit == 4) {
    copy_units<uint32_t>(target + head, source + head, body / 4, thread, threads);
  } else {
    copy_units<unsigned char>(target, source, body, thread, threads);
  }
  for (size_t i = thread; i < bytes - body; i += threads) {
    const size_t at = i < head ? i : i + body;
    target[at] = source[at];
  }
}

}  // namespace ringfence::detail

#endif
