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
struct BatchMemory {
  Uninitialized<Common> common;
  Uninitialized<Work> work;
  Run run;
  union {
    std::conditional_t<Network, NetworkPacketMemory, PacketMemory> packets;
    SlotMemory slots;
    SendRecvMemory send_recv;
  };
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

/// Takes a block through its row of a Batch. Every thread calls every method.
template <bool Network>
class RowRunner {
 public:
  RF_DEVICE RowRunner(const Batch& batch, BatchMemory<Network>& memory)
      : batch_(batch), memory_(memory), work_(memory.work.get()), common_(memory.common.get()) {}

  RF_DEVICE void run() {
    const uint32_t first = batch_.row_starts[blockIdx.y];
    const uint32_t end = batch_.row_starts[blockIdx.y + 1];
    uint32_t expected = 0;  // by the proxy
    for (uint32_t i = first; i < end;) {
      if (i != first) meet_blocks(call(false), common_.works + i - first);
      fetch(i);
      load_common(work_, common_);
      if (work_.path != Path::SendRecv) ++calls_;
      if (work_.network && work_.counted) ++expected;
      const bool fused = !Network && work_.fusable && work_.fusion.calls > 1 && agree_to_fuse(i);
      const uint32_t next = i + (fused ? work_.fusion.calls : 1);
      for (uint32_t at = i, after = 0; at < next; at = after) {
        after = at + (fused ? batch_.works[at].fusion.run : 1);
        if (fused && !open_run(at, after)) continue;
        if (!run_channels(fused, after == end, after == next)) break;
      }
      if (Network && work_.lends) take_back_buffers(call(false));
      for (uint32_t at = i; end_work(work_, common_, next - first) && fused && at < next; ++at) {
        fetch(at);
      }
      if (fused) count_fused(next - i);
      i = next;
    }
    if (Network) tell_proxy_of_end(work_, common_, expected);
    leave(work_, common_, calls_, end - first);
  }

 private:
  [[nodiscard]] RF_DEVICE Call call(bool ends_launch, uint32_t channel = blockIdx.x) const {
    return {work_, common_, common_.calls + calls_, channel, ends_launch};
  }

  /// A barrier must lie between the last use of the Work before and this.
  RF_DEVICE void fetch(uint32_t i) {
    if (threadIdx.x < sizeof(Work) / 8) {
      memory_.work.words[threadIdx.x] =
          batch_.listed != nullptr
              ? reinterpret_cast<const uint64_t*>(batch_.listed + i)[threadIdx.x]
              : reinterpret_cast<const uint64_t*>(batch_.works + i)[threadIdx.x];
    }
    __syncthreads();
  }

  RF_DEVICE bool agree_to_fuse(uint32_t i) {
    __syncthreads();
    return common_.context.failed == 0 && all_fuse(call(false), batch_.keys[i / 2]);
  }

  /// Makes Works [first, end) the current one. False if this block has none of their tiles.
  RF_DEVICE bool open_run(uint32_t first, uint32_t end) {
    const Fusion& fusion = batch_.works[first].fusion;
    if (next_tile(fusion.first_tile, blockIdx.x, fusion.blocks) >=
        end_tile(batch_.works[end - 1].fusion)) {
      return false;
    }
    if (threadIdx.x < end - first) {
      memory_.run.members[threadIdx.x] = member_of(batch_.works[first + threadIdx.x]);
    }
    fetch(first);
    if (threadIdx.x == 0) {
      memory_.run.calls = end - first;
      stand_for_run(work_);
      common_.arithmetic = arithmetic_of(work_, common_.context.ranks);
    }
    __syncthreads();
    return true;
  }

  /// Where communicators share a launch, it may have fewer blocks than a Work has channels. All ranks
  /// take those in ascending order, so none waits for ever. False if this block has failed.
  RF_DEVICE bool run_channels(bool fused, bool ends_launch, bool barrier_follows) {
    const uint32_t channels = work_.path == Path::SendRecv ? gridDim.x : work_.blocks;
    for (uint32_t channel = blockIdx.x; channel < channels; channel += gridDim.x) {
      const bool last = channel + gridDim.x >= channels;
      if (!run_channel(channel, fused, ends_launch && last)) return false;
      if (last && barrier_follows) return true;
      if (__syncthreads_or(static_cast<int>(common_.faulted)) != 0) return false;
    }
    return true;
  }

  RF_DEVICE bool run_channel(uint32_t channel, bool fused, bool ends_launch) {
    if (work_.path == Path::Slots) open_slots<Network>(work_, channel, memory_.slots);
    if (work_.path == Path::Packets) {
      if constexpr (Network) {
        open_network_packets(work_, memory_.packets);
      } else {
        load_program(work_, memory_.packets);
      }
    }
    if (__syncthreads_or(fused && common_.faulted != 0 ? 1 : 0) != 0) return false;
    // Another block may have lent the buffers before the failure.
    if (common_.context.failed != 0) return false;
    const Call mine = call(ends_launch, channel);
    if (work_.path == Path::Slots) {
      run_slots<Serves::All, Network>(mine, memory_.slots, fused ? &memory_.run : nullptr);
    } else if (work_.path == Path::SendRecv) {
      run_listed_send_recv<Network>(mine, memory_.send_recv);
    } else if constexpr (Network) {
      run_network_packets(mine, memory_.packets);
    } else {
      run_packets(mine, memory_.packets);
    }
    return true;
  }

  RF_DEVICE void count_fused(uint32_t calls) const {
    const uint32_t block = blockIdx.x + threadIdx.x * gridDim.x;
    if (block < kBlocks) work_.state->blocks[block].fused += calls - 1;
    if (block == 0) atomicAdd(&work_.state->fused_calls, calls);  // it orders nothing
  }

  const Batch& batch_;
  BatchMemory<Network>& memory_;
  Work& work_;
  Common& common_;
  uint32_t calls_ = 0;  ///< headers so far
};

template <bool Network>
RF_DEVICE void run_batch(const Batch& batch) {
  __shared__ BatchMemory<Network> memory;
  await_previous_kernel();
  RowRunner<Network>(batch, memory).run();
}

}  // namespace rf::kernels
