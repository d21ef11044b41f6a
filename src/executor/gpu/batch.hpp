// Several calls in one launch: a group, sends and receives, or ranks that share a GPU in a process.
#pragma once

#include <type_traits>

#include "executor/gpu/failure.hpp"
#include "executor/gpu/fused_packets.hpp"
#include "executor/gpu/network_packets.hpp"
#include "executor/gpu/proxy.hpp"
#include "executor/gpu/send_recv.hpp"
#include "executor/gpu/slots.hpp"

namespace rf::kernels {

/// Where a block stands in its row.
struct RowCursor {
  uint32_t first;  ///< the row's Works
  uint32_t end;
  uint32_t now;  ///< those that have one header
  uint32_t after;
  uint32_t after_run;
  uint32_t channel;
  uint32_t headers;
  uint32_t expected;  ///< Works that the proxy was told of

  [[nodiscard]] RF_DEVICE bool fused() const { return after - now > 1; }
};

template <bool Network>
struct BatchMemory {
  RowCursor cursor;            ///< while a channel runs, which needs all the registers
  Uninitialized<Batch> batch;  ///< arguments are slow to read at their first use, and by index
  Uninitialized<Common> common;
  Uninitialized<Work> work;
  Run run;
  union {
    std::conditional_t<Network, NetworkPacketMemory, BatchPacketMemory> packets;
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
  RF_DEVICE explicit RowRunner(BatchMemory<Network>& memory)
      : batch_(memory.batch.get()),
        memory_(memory),
        work_(memory.work.get()),
        common_(memory.common.get()) {}

  RF_DEVICE void run() {
    at_.first = batch_.row_starts[blockIdx.y];
    at_.end = batch_.row_starts[blockIdx.y + 1];
    for (at_.now = at_.first; at_.now != at_.end; at_.now = at_.after) {
      if (at_.now != at_.first) meet_blocks(call(), common_.works + at_.now - at_.first);
      fetch(at_.now);
      load_common(work_, common_, true);
      if (work_.path != Path::SendRecv) ++at_.headers;
      if (work_.network && work_.counted) ++at_.expected;
      at_.after = at_.now + (agree_to_fuse() ? batch_.works[at_.now].fusion.calls : 1);
      for (at_.after_run = at_.now; at_.after_run != at_.after;) {
        if ((open_run() && !run_channels()) || is_last_run()) break;
      }
      if (Network && work_.lends) take_back_buffers(call());
      for (uint32_t i = at_.now;
           end_work(work_, common_, at_.after - at_.first) && fused() && i < at_.after; ++i) {
        fetch(i);
      }
      if (fused()) count_fused(at_.after - at_.now);
    }
    if (Network) tell_proxy_of_end(work_, common_, at_.expected);
    leave(work_, common_, at_.headers, at_.end - at_.first);
  }

 private:
  [[nodiscard]] RF_DEVICE bool fused() const { return !Network && at_.fused(); }
  [[nodiscard]] RF_DEVICE Call call() const {
    return {work_, common_, common_.calls + at_.headers, blockIdx.x, false};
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

  RF_DEVICE bool agree_to_fuse() {
    if (Network || !work_.fusable || work_.fusion.calls < 2) return false;
    if (threadIdx.x < kBatchWorks) {
      memory_.run.members[threadIdx.x] = threadIdx.x < work_.fusion.calls
                                             ? member_of(batch_.works[at_.now + threadIdx.x])
                                             : Run::Member{};
    }
    if (wave() == 1) {
      // Counted from the last call backwards.
      const uint32_t last = at_.now + work_.fusion.calls - 1;
      const uint64_t leaders =
          ballot(lane() < work_.fusion.calls && batch_.works[last - lane()].fusion.run != 0);
      if (lane() == 0) memory_.run.last_leader = last - first_lane(leaders);
    }
    __syncthreads();
    return common_.context.failed == 0 && all_fuse(call(), batch_.keys[at_.now / 2]);
  }

  /// Makes the next Work stand for its run. False unless it starts one with tiles for this block.
  RF_DEVICE bool open_run() {
    const uint32_t first = at_.after_run++;
    if (!fused()) return true;
    const Fusion& fusion = batch_.works[first].fusion;
    if (fusion.run == 0 || blockIdx.x >= fusion.blocks) return false;
    const Run::Member& last = memory_.run.members[first - at_.now + fusion.run - 1];
    const uint32_t end_tile = last.first_tile + last.tiles;
    if (next_tile(fusion.first_tile, blockIdx.x, fusion.blocks) >= end_tile) return false;
    if (threadIdx.x == 0) {
      work_ = batch_.works[first];
      memory_.run.first_tile = fusion.first_tile;
      memory_.run.end_tile = end_tile;
      stand_for_run(work_);
      common_.arithmetic = arithmetic_of(work_, common_.context.ranks, true);
    }
    __syncthreads();
    return true;
  }

  /// Where communicators share a launch, it may have fewer blocks than a Work has channels. All
  /// ranks take those in ascending order, so none waits for ever. False if no further run is to
  /// follow.
  RF_DEVICE bool run_channels() {
    if (blockIdx.x >= channels()) return true;
    for (at_.channel = blockIdx.x;; at_.channel += gridDim.x) {
      if (!run_channel()) return false;
      const bool last = last_channel();
      if (last && is_last_run()) return false;  // end_work is a barrier
      if (__syncthreads_or(static_cast<int>(common_.faulted)) != 0) return false;
      if (last) return true;
    }
  }

  [[nodiscard]] RF_DEVICE bool is_last_run() const {
    return !fused() || at_.after_run > memory_.run.last_leader;
  }
  [[nodiscard]] RF_DEVICE uint32_t channels() const {
    return work_.path == Path::SendRecv ? gridDim.x : work_.blocks;
  }
  [[nodiscard]] RF_DEVICE bool last_channel() const {
    return at_.channel + gridDim.x >= channels();
  }

  RF_DEVICE bool run_channel() {
    if (threadIdx.x == 0) memory_.cursor = at_;
    if (work_.path == Path::Slots) open_slots<Network>(work_, at_.channel, memory_.slots);
    if (work_.path == Path::Packets) {
      if constexpr (Network) {
        open_network_packets(work_, memory_.packets);
      } else if (!fused()) {
        load_program(work_, memory_.packets.single);
      }
    }
    if (__syncthreads_or(fused() && common_.faulted != 0 ? 1 : 0) != 0) return false;
    // Another block may have lent the buffers before the failure.
    if (common_.context.failed != 0) return false;
    const Call mine{work_, common_, common_.calls + at_.headers, at_.channel,
                    at_.after == at_.end && is_last_run() && last_channel()};
    const Run* const run = fused() ? &memory_.run : nullptr;
    if (work_.path == Path::Slots) {
      run_slots<Serves::All, Network>(mine, memory_.slots, run);
    } else if (work_.path == Path::SendRecv) {
      run_listed_send_recv<Network>(mine, memory_.send_recv);
    } else if constexpr (Network) {
      run_network_packets(mine, memory_.packets);
    } else {
      run_batch_packets(mine, memory_.packets, run, batch_.works + at_.now);
    }
    at_ = memory_.cursor;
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
  RowCursor at_{};
};

template <bool Network>
RF_DEVICE void run_batch(const Batch& batch) {
  __shared__ BatchMemory<Network> memory;
  for (uint32_t i = threadIdx.x; i < sizeof(Batch) / 8; i += blockDim.x) {
    memory.batch.words[i] = reinterpret_cast<const uint64_t*>(&batch)[i];
  }
  __syncthreads();
  await_previous_kernel();
  RowRunner<Network>(memory).run();
}

}  // namespace rf::kernels
