// What a small all-reduce costs the calling thread. On a GPU that is the enqueue alone, shown
// beside the launch of an empty kernel; on the host it is the whole call. One thread drives all the
// ranks, and a time is for all of them.
#include <ringfence/ringfence.h>

#include <chrono>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "platform/gpu.hpp"
#include "suites.hpp"

namespace rf::micro {
namespace {

constexpr size_t kCount = 2;
constexpr unsigned kThreads = 256;
/// Far fewer than fill a stream's queue, after which a launch would wait for the GPU.
constexpr int kBatch = 100;

void require(rfResult_t result) {
  if (result != rfSuccess) throw Error(result, rfGetLastError(nullptr));
}

struct End {
  gpu::Stream stream;
  gpu::Memory data;
  std::unique_ptr<rfComm, decltype(&rfCommDestroy)> comm{nullptr, rfCommDestroy};
};

gpu::Memory small_buffer(int device, bool from_library) {
  constexpr size_t kBytes = kCount * sizeof(float);
  if (from_library) {
    void* data = nullptr;
    require(rfMemAllocOn(&data, kBytes, device));
    return {static_cast<std::byte*>(data), rfMemFree};
  }
  if (device != kHost) return gpu::allocate(kBytes);
  return {new std::byte[kBytes]{}, std::default_delete<std::byte[]>()};
}

std::vector<End> make_ends(int ranks, int device, bool from_library) {
  std::vector<End> ends(ranks);
  for (End& end : ends) {
    if (device != kHost) end.stream = gpu::make_stream();
    end.data = small_buffer(device, from_library);
  }
  return ends;
}

/// Times `calls`, but not the wait for the GPU after each batch.
template <class Calls>
void time_batches(benchmark::State& state, const std::vector<End>& ends, Calls calls) {
  using Clock = std::chrono::steady_clock;
  const auto batch = [&] {
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < kBatch; ++call) calls();
    const std::chrono::duration<double> taken = Clock::now() - start;
    for (const End& end : ends) {
      if (end.stream) gpu::synchronize(end.stream.get());
    }
    return taken.count();
  };
  batch();
  while (state.KeepRunningBatch(kBatch)) state.SetIterationTime(batch());
}

void time_all_reduce(benchmark::State& state, int device, bool from_library) {
  const auto ranks = static_cast<int>(state.range(0));
  std::vector<End> ends = make_ends(ranks, device, from_library);
  std::vector<rfComm_t> comms(ranks);
  require(rfCommInitAll(comms.data(), ranks, std::vector<int>(ranks, device).data()));
  for (int rank = 0; rank < ranks; ++rank) ends[rank].comm.reset(comms[rank]);
  time_batches(state, ends, [&] {
    if (ranks > 1) require(rfGroupStart());
    for (const End& end : ends) {
      require(rfAllReduce(end.data.get(), end.data.get(), kCount, rfFloat32, rfSum, end.comm.get(),
                          end.stream.get()));
    }
    if (ranks > 1) require(rfGroupEnd());
  });
  for (rfComm_t comm : comms) {
    rfResult_t result = rfSuccess;
    require(rfCommGetAsyncError(comm, &result));
    if (result != rfSuccess) throw Error(result, rfGetLastError(comm));
  }
}

void time_bare_launch(benchmark::State& state) {
  const std::vector<End> ends = make_ends(static_cast<int>(state.range(0)), 0, false);
  const int argument = 0;
  time_batches(state, ends, [&] {
    for (const End& end : ends) {
      gpu::launch(empty_kernel(), 1, 1, kThreads, &argument, end.stream.get());
    }
  });
}

}  // namespace

void add_enqueue(bool with_gpu) {
  const auto for_ranks = [](const std::string& name, auto body) {
    add("enqueue/" + name, body)->ArgName("ranks")->Arg(1)->Arg(2)->UseManualTime();
  };
  const auto all_reduce = [&](const std::string& side, int device) {
    for_ranks(side + "/plain",
              [=](benchmark::State& state) { time_all_reduce(state, device, false); });
    for_ranks(side + "/rfMemAlloc",
              [=](benchmark::State& state) { time_all_reduce(state, device, true); });
  };
  all_reduce("host", kHost);
  if (!with_gpu) return;
  for_ranks("gpu/bare_launch", time_bare_launch);
  all_reduce("gpu", 0);
}

}  // namespace rf::micro
