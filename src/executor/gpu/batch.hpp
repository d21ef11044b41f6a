// Several calls in one launch: a group, sends and receives, or ranks that share a GPU in a process.
#pragma once

#include <type_traits>

#include "executor/gpu/failure.hpp"
#include "executor/gpu/network_packets.hpp"
#include "executor/gpu/proxy.hpp"
#include "executor/gpu/send_recv.hpp"
#include "executor/gpu/slots.hpp"

namespace rf::kernels {

template <bool Network>
union PathMemory {
  std::conditional_t<Network, NetworkPacketMemory, PacketMemory> packets;
  SlotMemory slots;
  SendRecvMemory send_recv;
};

/// Does between two Works of a rank what the end of a kernel does.
RF_DEVICE void meet_blocks(const Call& call, uint64_t works) {
  fence_block();
  __syncthreads();
  BlockState* blocks = call.work.state->blocks;
  if (threadIdx.x < kBlocks) {
    fence_system();  // pairs with the polls below, and with peers that see the next header
    if (threadIdx.x == 0) store_relaxed(&blocks[blockIdx.x].arrived, works);
    sync_wave();
    for (Wait wait; threadIdx.x < gridDim.x && poll(&blocks[threadIdx.x].arrived) < works;) {
      // The other blocks have deadlines of their own, and know whom they wait for.
      if (wait.look(*call.work.state, call.context()) == Fault::Stopped) {
        report(call, Fault::Stopped, -1);
        break;
      }
    }
    acquire_polled();
  }
  __syncthreads();
}

template <bool Network>
RF_DEVICE void run_batch(const Batch& batch) {
  __shared__ Uninitialized<Common> shared;
  __shared__ Uninitialized<Work> current;
  __shared__ PathMemory<Network> memory;
  Common& common = shared.get();
  await_previous_kernel();
  const Work& work = current.get();
  uint32_t calls = 0;
  uint32_t expected = 0;  // by the proxy
  for (uint32_t i = 0; i < batch.each; ++i) {
    if (i != 0) meet_blocks({work, common, common.calls + calls}, common.works + i);
    if (threadIdx.x == 0) current.get() = batch.works[blockIdx.y * batch.each + i];
    __syncthreads();
    load_common(work, common);
    if (work.path == Path::Packets) {
      if constexpr (Network) {
        open_network_packets(work, memory.packets);
      } else {
        load_program(work, memory.packets);
      }
    }
    if (work.path == Path::Slots) open_slots<Network>(work, memory.slots);
    if (work.path != Path::SendRecv) ++calls;
    if (work.network && work.counted) ++expected;
    __syncthreads();
    const Call call{work, common, common.calls + calls, i + 1 == batch.each};
    if (common.context.failed != 0 || blockIdx.x >= work.blocks) {
      // Another block may have lent the buffers before the failure.
    } else if (work.path == Path::Slots) {
      run_slots<Serves::All, Network>(call, memory.slots);
    } else if (work.path == Path::SendRecv) {
      run_listed_send_recv<Network>(call, memory.send_recv);
    } else if constexpr (Network) {
      run_network_packets(call, memory.packets);
    } else {
      run_packets(call, memory.packets);
    }
    if (Network && work.lends) take_back_buffers(call);
    end_work(work, common, i + 1);
  }
  if (Network) tell_proxy_of_end(work, common, expected);
  leave(work, common, calls, batch.each);
}

}  // namespace rf::kernels
