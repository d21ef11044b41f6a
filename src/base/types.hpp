// The vocabulary that host and device code share. No standard library beyond fixed-width integers.
#pragma once

#include <ringfence/ringfence.h>

#include <cstddef>
#include <cstdint>

// Marks a function that kernels call too.
#if defined(__CUDACC__) || defined(__HIP__)
#define RF_SHARED \
  __attribute__((host)) __attribute__((device)) __attribute__((always_inline)) inline
#else
#define RF_SHARED __attribute__((always_inline)) inline
#endif

namespace rf {

inline constexpr int kMaxRanks = 65536;
inline constexpr int kMaxNodeRanks = 64;
inline constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 46;
inline constexpr int kHost = RF_DEVICE_HOST;  ///< stands for a device ordinal
inline constexpr int kDataTypes = 14;

enum class Collective : uint8_t {
  AllReduce,
  Broadcast,
  Reduce,
  AllGather,
  ReduceScatter,
  AlltoAll,
  Gather,
  Scatter,
  Barrier,
  AlltoAllv,
  Send,
  Recv,
  // These run as stages.
  AllReduceRmsNorm,
  AllReduceQuantized,
  Dispatch,
  Combine,
  PutSignal,
  Signal,
  WaitSignal,
};

enum class Op : uint8_t { Sum = rfSum, Prod, Max, Min, Avg, PreMulSum };

/// What a chunk holds on its way through a reduction.
enum class Form : uint8_t {
  Raw,      ///< one rank's own elements, or plain bytes
  Partial,  ///< a partial result, rounded to the element type
  Wide,     ///< a partial result as accumulators, not rounded: see wide_ratio
};

RF_SHARED constexpr uint32_t size_of(rfDataType_t type) {
  if (type == rfInt64 || type == rfUint64 || type == rfFloat64) return 8;
  if (type == rfInt32 || type == rfUint32 || type == rfFloat32) return 4;
  return type == rfFloat16 || type == rfBfloat16 ? 2 : 1;
}

RF_SHARED constexpr bool is_float(rfDataType_t type) { return type >= rfFloat16; }
RF_SHARED constexpr bool is_fnuz(rfDataType_t type) {
  return type == rfFloat8e4m3fnuz || type == rfFloat8e5m2fnuz;
}

/// Repeated, it makes a NaN.
RF_SHARED constexpr uint8_t nan_byte(rfDataType_t type) { return is_fnuz(type) ? 0x80 : 0xff; }

/// Bytes of accumulator for each byte of element: floats narrower than fp32 add in fp32.
RF_SHARED constexpr uint32_t wide_ratio(rfDataType_t type, uint32_t its_size) {
  return is_float(type) && its_size < 4 ? 4 / its_size : 1;
}
RF_SHARED constexpr uint32_t wide_ratio(rfDataType_t type) {
  return wide_ratio(type, size_of(type));
}

RF_SHARED constexpr bool reduces(Collective c) {
  return c == Collective::AllReduce || c == Collective::Reduce || c == Collective::ReduceScatter;
}

/// Every rank ends with the same bytes.
RF_SHARED constexpr bool spreads_results(Collective c) {
  return c == Collective::AllReduce || c == Collective::Broadcast || c == Collective::AllGather;
}

RF_SHARED constexpr bool has_root(Collective c) {
  return c == Collective::Broadcast || c == Collective::Reduce || c == Collective::Gather ||
         c == Collective::Scatter;
}

template <class T>
RF_SHARED constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
RF_SHARED constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
RF_SHARED constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

const char* name(Collective collective);
const char* name(Op op);
const char* name(rfDataType_t type);
const char* name(rfAlgorithm_t algorithm);

}  // namespace rf
