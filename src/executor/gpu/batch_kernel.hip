// Several calls in one launch: a group, sends and receives, or ranks that share a GPU in a process.
#include "executor/gpu/packets.hpp"
#include "executor/gpu/send_recv.hpp"
#include "executor/gpu/slots.hpp"

namespace rf::kernels {
namespace {

union PathMemory {
  PacketMemory packets;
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
      if (wait.look(*call.work.state, call.context(), -1, Wait::For::Data) == Fault::Stopped) {
        report(call, Fault::Stopped, -1);
        break;
      }
    }
    acquire_polled();
  }
  __syncthreads();
}

}  // namespace

__global__ void __launch_bounds__(kThreads, 1) ringfence_batch(RF_KERNEL_ARGUMENT Batch batch) {
  __shared__ Uninitialized<Common> shared;
  __shared__ Uninitialized<Work> current;
  __shared__ PathMemory memory;
  Common& common = shared.get();
  await_previous_kernel();
  const Work& work = current.get();
  uint32_t calls = 0;
  for (uint32_t i = 0; i < batch.each; ++i) {
    if (i != 0) meet_blocks({work, common, common.calls + calls}, common.works + i);
    if (threadIdx.x == 0) current.get() = batch.works[blockIdx.y * batch.each + i];
    __syncthreads();
    load_common(work, common);
    if (work.path == Path::Packets) load_program(work, memory.packets);
    if (work.path == Path::Slots) open_slots(work, memory.slots);
    if (work.path != Path::SendRecv) ++calls;
    __syncthreads();
    if (common.context.failed != 0 || blockIdx.x >= work.blocks) continue;
    const Call call{work, common, common.calls + calls, i + 1 == batch.each};
    if (work.path == Path::Packets) {
      run_packets(call, memory.packets);
    } else if (work.path == Path::Slots) {
      run_slots<Serves::All>(call, memory.slots);
    } else {
      run_listed_send_recv(call, memory.exchange);
    }
  }
  leave(work, common, calls, batch.each);
}

const void* batch_kernel() { return reinterpret_cast<const void*>(ringfence_batch); }

}  // namespace rf::kernels
