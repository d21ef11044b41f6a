// What checking one buffer costs, by kind of memory. It must not grow with the buffer.
#include "tracker/tracker.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <new>

#include "platform/gpu.hpp"
#include "suites.hpp"
#include "tracker/allocations.hpp"

namespace rf::micro {
namespace {

constexpr int64_t kSmall = 4096;
constexpr int64_t kLarge = int64_t{256} << 20;

gpu::Memory from_heap(size_t bytes) {
  void* data = std::calloc(bytes, 1);
  if (data == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(data), [](std::byte* owned) { std::free(owned); }};
}

template <int Device>
gpu::Memory from_library(size_t bytes) {
  return {make_allocation(Device, bytes)->data, [](std::byte* data) { release_allocation(data); }};
}

struct Kind {
  const char* name;
  int device;
  gpu::Memory (*allocate)(size_t bytes);
};

void time_check(benchmark::State& state, const Kind& kind) {
  const auto bytes = static_cast<size_t>(state.range(0));
  const gpu::DeviceScope scope(kind.device);
  const gpu::Memory memory = kind.allocate(bytes);
  const Tracker tracker(kind.device);
  while (state.KeepRunning()) {
    CheckedSpan span = tracker.check("recvbuff", memory.get(), bytes, sizeof(float), Use::Write);
    benchmark::DoNotOptimize(span);
  }
}

}  // namespace

void add_tracker(bool with_gpu) {
  // The least that asking the kernel anything can cost.
  add("tracker/host/bare_system_call", [](benchmark::State& state) {
    while (state.KeepRunning()) syscall(SYS_getppid);
  });
  const std::array kinds{Kind{"host/heap", kHost, from_heap},
                         Kind{"host/rfMemAlloc", kHost, from_library<kHost>},
                         Kind{"gpu/device", 0, gpu::allocate},
                         Kind{"gpu/rfMemAlloc", 0, from_library<0>},
                         Kind{"gpu/pinned", 0, gpu::allocate_pinned},
                         Kind{"gpu/managed", 0, gpu::allocate_managed}};
  for (const Kind& kind : kinds) {
    if (kind.device != kHost && !with_gpu) continue;
    add(std::string("tracker/") + kind.name,
        [kind](benchmark::State& state) { time_check(state, kind); })
        ->Arg(kSmall)
        ->Arg(kLarge);
  }
}

}  // namespace rf::micro
