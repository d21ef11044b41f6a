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
  Capture& last = captures_[capture];
  if (last.record_node == nullptr) {
    gpu::keep_with_graph(stream, in_graphs_);
    gpu::wait_in_replay(stream, latest_);
  } else if (stream != last.stream) {
    gpu::wait_as_node(stream, last.record_node);
  }
  last.stream = stream;
}

void Ordering::after(gpu::StreamRef stream, uint64_t capture) {
  if (capture != 0) {
    void*& node = captures_[capture].record_node;
    node = gpu::record_in_replay(stream, latest_, node);
    if (captures_.size() > kMostCaptures) captures_.erase(captures_.begin());
  } else if (by_event_) {
    gpu::record(latest_, stream);
  }
}

bool Ordering::quiesce(const Deadline& deadline) {
  const uint64_t launched = launched_;
  if (launched == 0 && !by_event_) return true;
  std::unique_lock lock(reading_, std::defer_lock);
  while (!lock.try_lock()) {
    if (deadline.expired()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const gpu::CaptureRelaxed relaxed;
  const std::span blocks(reinterpret_cast<const BlockState*>(read_back_.get()), kBlocks);
  const auto is_over = [&](const BlockState& block) {
    const uint64_t wanted = std::min<uint64_t>(launched, launched_);  // a launch may have failed
    return static_cast<int32_t>(block.over - static_cast<uint32_t>(wanted)) >= 0;
  };
  if (by_event_) gpu::wait(own_stream(), latest_);
  for (std::chrono::microseconds nap{10};; nap = std::min(2 * nap, decltype(nap){1000})) {
    gpu::copy(read_back_.get(), state_->blocks, blocks.size_bytes(), own_stream());
    do {
      if (deadline.expired()) return false;
      std::this_thread::sleep_for(nap);
    } while (!gpu::is_idle(own_stream()));
    if (std::ranges::all_of(blocks, is_over)) return true;
  }
}

void Ordering::copy(void* to, const void* from, size_t bytes) {
  const gpu::CaptureRelaxed relaxed;
  gpu::copy(to, from, bytes, copy_stream());
  gpu::synchronize(copy_stream());
}

}  // namespace rf
