// The least that a launch can cost.
#include "platform/device.hpp"

namespace rf::micro {
namespace {

__global__ void do_nothing(int /*argument*/) {}

}  // namespace

const void* empty_kernel() { return reinterpret_cast<const void*>(&do_nothing); }

}  // namespace rf::micro
