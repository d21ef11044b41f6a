#include "support/rank.hpp"

#include <sys/mman.h>

#include <map>
#include <new>
#include <utility>

#include "platform/gpu.hpp"
#include "support/comm.hpp"

namespace rf::test {
namespace {

int device_of(const Setup& setup, int rank) {
  if (setup.backend == Backend::Gpu) return rank % gpu::device_count();
  if (setup.backend == Backend::Mixed && rank % 2 == 0) return rank / 2 % gpu::device_count();
  return RF_DEVICE_HOST;
}

gpu::Memory plain_arena(int device) {
  if (device != RF_DEVICE_HOST) return gpu::allocate(kArenaBytes);
  void* data =
      mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(data), [](std::byte* start) { munmap(start, kArenaBytes); }};
}

gpu::Memory library_arena(int device) {
  void* data = nullptr;
  require(rfMemAllocOn(&data, kArenaBytes, device), "rfMemAllocOn");
  return {static_cast<std::byte*>(data), rfMemFree};
}

}  // namespace

struct Rank::Resources {
  std::array<gpu::Memory, 3> arenas;
  gpu::Memory image;
  std::array<gpu::Stream, kStreams> streams;
};

Rank::Rank(const Setup& job_setup, int rank)
    : setup(job_setup), id(rank), size(job_setup.ranks), device(device_of(job_setup, rank)) {
  // Never destroyed: at exit the GPU runtime may be gone first.
  static auto* const kept = new std::map<std::pair<int, int>, Resources>;
  // A process holds one rank or all, so a rank that is alone reuses the resources of rank 0.
  resources_ = &(*kept)[{setup.launch == Launch::Processes ? 0 : rank, device}];
  if (resources_->arenas[0]) return;
  const gpu::DeviceScope scope(device);
  resources_->arenas = {plain_arena(device), library_arena(device), plain_arena(device)};
  if (!on_gpu()) return;
  resources_->image = gpu::allocate_pinned(kArenaBytes);
  resources_->streams[0] = gpu::make_stream();
}

void* Rank::stream(int which) const {
  gpu::Stream& stream = resources_->streams.at(which);
  if (on_gpu() && !stream) {
    const gpu::DeviceScope scope(device);
    stream = gpu::make_stream();
  }
  return stream.get();
}

void Rank::synchronize() const {
  for (const gpu::Stream& stream : resources_->streams) {
    if (stream) gpu::synchronize(stream.get());
  }
}

std::byte* Rank::arena(Memory memory) const {
  return resources_->arenas.at(static_cast<size_t>(memory)).get();
}

std::byte* Rank::image(Memory memory) const {
  return on_gpu() ? resources_->image.get() : arena(memory);
}

void Rank::start_copy(void* to, const void* from, size_t bytes) const {
  if (to == from || bytes == 0) return;
  if (on_gpu()) {
    const gpu::DeviceScope scope(device);
    gpu::copy(to, from, bytes, stream());
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Rank::copy(void* to, const void* from, size_t bytes) const {
  start_copy(to, from, bytes);
  if (on_gpu()) gpu::synchronize(stream());
}

void Rank::meet() const { board().meet(id, 1, size); }

void meet(Team team) { board().meet(team[0].id, static_cast<int>(team.size()), team[0].size); }

}  // namespace rf::test
