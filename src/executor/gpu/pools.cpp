#include "executor/gpu/pools.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace rf {

Slabs::Slabs(Allocate allocate) : allocate_(allocate) { grow(0); }

void Slabs::grow(size_t least) {
  const size_t bytes = std::max({size_t{512} << 10, total_, least});
  const gpu::CaptureRelaxed relaxed;
  slabs_.push_back(allocate_(bytes));
  left_ = bytes;
  total_ += bytes;
}

std::byte* Slabs::take(size_t bytes) {
  bytes = round_up<size_t>(bytes, 128);
  if (bytes > left_) grow(bytes);
  left_ -= bytes;
  return slabs_.back().get() + left_;
}

void ProgramPool::upload(Code& code, gpu::StreamRef stream) {
  const size_t bytes = code.words.size() * sizeof(uint64_t);
  std::byte* staged = pinned_.take(bytes);
  std::byte* placed = device_.take(bytes);
  std::memcpy(staged, code.words.data(), bytes);
  gpu::copy(placed, staged, bytes, stream);
  code.on_device = reinterpret_cast<const uint64_t*>(placed);
}

kernels::List* Lists::take(size_t items, size_t item_bytes, uint32_t readers, bool for_graph) {
  const size_t bytes = std::bit_ceil(sizeof(kernels::List) + items * item_bytes);
  auto& lent = lent_[std::countr_zero(bytes)];
  // Pairs with the end of run_listed_send_recv, or with launch_batch's fill.
  const auto finished = [](uint32_t& flag) {
    return std::atomic_ref(flag).load(std::memory_order_acquire) != 0;
  };
  kernels::List* list = nullptr;
  if (!lent.empty() && std::ranges::all_of(lent.front()->finished, finished)) {
    list = lent.front();
    lent.pop_front();
  } else {
    list = reinterpret_cast<kernels::List*>(pinned_.take(bytes));
  }
  for (uint32_t reader = 0; reader < kMaxPairQueues; ++reader) {
    list->finished[reader] = reader < readers ? 0 : 1;
  }
  list->items = static_cast<uint32_t>(items);
  if (!for_graph) lent.push_back(list);
  return list;
}

}  // namespace rf
