#include "executor/gpu/ordering.hpp"

#include <algorithm>
#include <span>
#include <thread>

namespace rf {

using kernels::BlockState;
using kernels::kBlocks;

Ordering::Ordering(kernels::State* state)
    : state_(state), read_back_(gpu::allocate_pinned(kBlocks * sizeof(BlockState))) {}

void Ordering::gate(gpu::StreamRef stream) {
  const kernels::Gate gate{state_, static_cast<uint32_t>(launched_)};
  if (launched_ != 0) gpu::launch(kernels::gate_kernel(), 1, 1, kBlocks, &gate, stream);
}

void Ordering::use_events() {
  if (by_event_) return;
  const gpu::CaptureRelaxed relaxed;
  gate(own_stream());
  gpu::record(latest_, own_stream());
  by_event_ = true;
}

void Ordering::before(gpu::StreamRef stream, uint64_t capture) {
  if (capture == 0) {
    const uint64_t id = gpu::stream_id(stream);
    if (by_event_) {
      gpu::wait(stream, latest_);
    } else if (id != stream_) {
      gate(stream);
    }
    stream_ = id;
    return;
  }
  use_events();
  if (capture != capture_) {
    gpu::wait_in_replay(stream, latest_);
    record_node_ = nullptr;
  } else if (stream != captured_stream_) {
    gpu::wait(stream, latest_captured_);
  }
  capture_ = capture;
  captured_stream_ = stream;
}

void Ordering::after(gpu::StreamRef stream, uint64_t capture) {
  if (capture != 0) {
    gpu::record(latest_captured_, stream);
    record_node_ = gpu::record_in_replay(stream, latest_, record_node_);
  } else if (by_event_) {
    gpu::record(latest_, stream);
  }
}

void Ordering::launched(std::span<const kernels::Work> works) {
  if (works[0].counted) launched_.fetch_add(works.size(), std::memory_order_relaxed);
}

bool Ordering::quiesce(const Patience& patience) {
  const uint64_t launched = launched_;
  if (launched == 0 && !by_event_) return true;
  const std::scoped_lock lock(reading_);
  const gpu::CaptureRelaxed relaxed;
  const std::span blocks(reinterpret_cast<const BlockState*>(read_back_.get()), kBlocks);
  const auto is_over = [&](const BlockState& block) {
    return static_cast<int32_t>(block.over - static_cast<uint32_t>(launched)) >= 0;
  };
  if (by_event_) gpu::wait(own_stream(), latest_);
  for (std::chrono::microseconds nap{10};; nap = std::min(2 * nap, decltype(nap){1000})) {
    gpu::copy(read_back_.get(), state_->blocks, blocks.size_bytes(), own_stream());
    do {
      if (patience.expired()) return false;
      std::this_thread::sleep_for(nap);
    } while (!gpu::is_idle(own_stream()));
    if (std::ranges::all_of(blocks, is_over)) return true;
  }
}

void Ordering::write(void* device_address, const void* value, size_t bytes) {
  const gpu::CaptureRelaxed relaxed;
  gpu::copy(device_address, value, bytes, copy_stream());
  gpu::synchronize(copy_stream());
}

}  // namespace rf
