// Kernels that move no data, but carry order and failure from one stream to another.
#include "executor/gpu/call.hpp"

namespace rf::kernels {

/// Holds a stream back until a launch on another is over, with the least room on the GPU.
__global__ void __launch_bounds__(kBlocks) ringfence_gate(RF_KERNEL_ARGUMENT Gate gate) {
  State& state = *gate.state;
  Wait wait;
  // Pairs with the fence in `leave`.
  while (static_cast<int32_t>(poll(&state.blocks[threadIdx.x].over) - gate.works) < 0) {
    const Fault fault = wait.look(state, state.context);
    if (fault != Fault::None) {
      report(state, {fault, -1, 0, {}, {}});
      return;
    }
    pause();
  }
  acquire_polled();
}

const void* gate_kernel() { return reinterpret_cast<const void*>(ringfence_gate); }

__global__ void __launch_bounds__(1) ringfence_relay(RF_KERNEL_ARGUMENT Relay relay) {
  const Context& sender = relay.sender->context;
  // Its stream has waited for the sender's earlier kernels, so this needs no fence.
  if (load_relaxed(&sender.failed) == 0) return;
  report(*relay.receiver, {Fault::PeerQuit, sender.rank, 0, relay.receive, {}});
}

const void* relay_kernel() { return reinterpret_cast<const void*>(ringfence_relay); }

}  // namespace rf::kernels
