#include "base/types.hpp"

#include <array>

namespace rf {
namespace {

// The value may come from a peer.
template <class Enum, size_t N>
const char* look_up(const std::array<const char*, N>& names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < N ? names[index] : "unknown";
}

}  // namespace

const char* name(Collective collective) {
  static constexpr std::array kNames{"AllReduce",
                                     "Broadcast",
                                     "Reduce",
                                     "AllGather",
                                     "ReduceScatter",
                                     "AlltoAll",
                                     "Gather",
                                     "Scatter",
                                     "Barrier",
                                     "AlltoAllv",
                                     "Send",
                                     "Recv",
                                     "AllReduceRmsNorm",
                                     "AllReduceQuantized",
                                     "Dispatch",
                                     "Combine",
                                     "PutSignal",
                                     "Signal",
                                     "WaitSignal"};
  return look_up(kNames, collective);
}

const char* name(Op op) {
  return look_up(std::array{"sum", "prod", "max", "min", "avg", "premulsum"}, op);
}

const char* name(rfDataType_t type) {
  return look_up(std::array{"int8", "uint8", "int32", "uint32", "int64", "uint64", "float16",
                            "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2",
                            "float8e4m3fnuz", "float8e5m2fnuz"},
                 type);
}

const char* name(rfAlgorithm_t algorithm) {
  return look_up(std::array{"auto", "ring", "tree", "direct"}, algorithm);
}

}  // namespace rf
