// Stands in for the kernels in a build without a GPU backend, where no rank has a device.
#include "executor/gpu/work.hpp"

namespace rf::kernels {

const void* packet_kernel(bool /*network*/) { return nullptr; }
const void* slot_kernel(bool /*common*/) { return nullptr; }
const void* send_recv_kernel(bool /*network*/) { return nullptr; }
const void* batch_kernel() { return nullptr; }
const void* network_batch_kernel() { return nullptr; }
const void* gate_kernel() { return nullptr; }
const void* relay_kernel() { return nullptr; }

}  // namespace rf::kernels
