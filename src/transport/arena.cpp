#include "transport/arena.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "transport/fill.hpp"

namespace rf {
namespace {

struct Published {
  std::mutex mutex;
  uint64_t last_token = 0;
  std::map<uint64_t, std::weak_ptr<Arena>> arenas;
};

Published& published() {
  static auto* const instance = new Published;  // never destroyed: threads may outlive main
  return *instance;
}

}  // namespace

std::byte* Arena::address(int device) {
  if (device == kHost) return host_.data();
  const std::scoped_lock lock(pinning_);
  if (!device_) device_ = gpu::pin(host_.data(), bytes_);
  return device_.get();
}

std::shared_ptr<Arena> Arena::publish(std::unique_ptr<Arena> arena, uint64_t& token) {
  std::shared_ptr<Arena> shared = std::move(arena);
  Published& all = published();
  const std::scoped_lock lock(all.mutex);
  std::erase_if(all.arenas, [](const auto& entry) { return entry.second.expired(); });
  token = ++all.last_token;
  all.arenas.emplace(token, shared);
  return shared;
}

std::shared_ptr<Arena> Arena::find(uint64_t token) {
  Published& all = published();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.arenas.find(token);
  return found == all.arenas.end() ? nullptr : found->second.lock();
}

Hand::Hand(int device) {
  if (device == kHost) return;
  gpu::load(fill_kernel(), kFillThreads);
  stream_ = gpu::make_stream();
}

void Hand::fill(std::byte* at, size_t bytes, uint64_t first, uint64_t step, uint32_t* flush) const {
  const Fill job{reinterpret_cast<uint64_t*>(at), bytes / sizeof(uint64_t), first, step, flush};
  if (!stream_) {
    for (uint64_t i = 0; i < job.count; ++i) job.words[i] = first + i * step;
  } else if (job.count != 0) {
    const auto blocks = std::min<uint64_t>(ceil_div<uint64_t>(job.count, 16 * kFillThreads), 32);
    gpu::launch(fill_kernel(), static_cast<unsigned>(blocks), 1, kFillThreads, &job, stream_.get());
  }
}

void Hand::finish() const {
  if (stream_) gpu::synchronize(stream_.get());
}

void Hand::copy(void* to, const void* from, size_t bytes) const {
  if (stream_) {
    gpu::copy(to, from, bytes, stream_.get());
    finish();
  } else {
    std::memcpy(to, from, bytes);
  }
}

bool Hand::holds(const std::byte* at, size_t bytes, uint64_t first, uint64_t step) const {
  std::vector<uint64_t> words(bytes / sizeof(uint64_t));
  copy(words.data(), at, bytes);
  uint64_t wanted = first - step;
  return std::ranges::all_of(words, [&](uint64_t word) { return word == (wanted += step); });
}

void Hand::initialize_inboxes(std::byte* at, size_t count, const InboxLayout& layout) const {
  std::vector<Flags> head(InboxLayout::kControlBytes / sizeof(Flags));
  std::memset(head.data(), 0, InboxLayout::kControlBytes);  // the padding too
  initialize_inbox(reinterpret_cast<std::byte*>(head.data()), layout);
  for (std::byte* inbox = at; inbox != at + count * layout.bytes(); inbox += layout.bytes()) {
    gpu::copy(inbox, head.data(), head.size() * sizeof(Flags), stream_.get());
    fill(inbox + layout.packets_at(0), layout.escapes_at() - layout.packets_at(0),
         InboxLayout::kNotArrived);
    fill(inbox + layout.escapes_at(), size_t{2} * layout.packet_bytes / InboxLayout::kPacket, 0);
  }
  finish();
}

}  // namespace rf
