// Puts from the host and from kernels, and the example's all-reduce.
#include "../../../examples/window_all_reduce.hpp"
#include "base/text.hpp"
#include "bench.hpp"
#include "kernels.hpp"
#include "workloads.hpp"

namespace rf::bench {
namespace {

/// It is left to the communicator's end.
struct BenchWindow {
  BenchWindow(const Bench& bench, size_t bytes) {
    void* memory = nullptr;
    bench.require(rfMemAllocOn(&memory, bytes, bench.me().device), "MemAlloc");
    data = static_cast<std::byte*>(memory);
    bench.require(rfCommWindowRegister(bench.comm(), data, bytes, &handle, RF_WINDOW_DEFAULT),
                  "CommWindowRegister");
    if (bench.me().on_gpu())
      bench.require(rfCommGetDevComm(bench.comm(), RF_DEVICE_VERSION, &comm), "CommGetDevComm");
  }

  std::byte* data = nullptr;
  rfWindow_t handle = nullptr;
  rfDevComm_t comm{};
};

uint64_t count_unlike(const std::vector<float>& found, float factor) {
  uint64_t wrong = 0;
  for (size_t i = 0; i < found.size(); ++i) wrong += found[i] == sample(i) * factor ? 0 : 1;
  return wrong;
}

/// The address behind a span, which the unchecked kernel is spared looking up.
std::byte* address_of(const Bench& bench, const BenchWindow& window, int peer) {
  namespace protocol = ringfence::detail;
  const size_t row = reinterpret_cast<uintptr_t>(window.handle) % protocol::kHandleSlots;
  protocol::Part part{};
  bench.copy(&part, window.comm.parts + row * window.comm.ranks + peer, sizeof part);
  return reinterpret_cast<std::byte*>(part.base);
}

}  // namespace

void time_puts(Bench& bench) {
  const int ranks = bench.ranks.total;
  const int rank = bench.me().rank;
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  const size_t most = bench.options.largest_size() / sizeof(float);
  const BenchWindow window(bench, 2 * most * sizeof(float));
  const std::byte* own = bench.make(
      rfFloat32, most, [&](size_t i) { return sample(i) * static_cast<float>(rank + 1); });
  for (const size_t size : bench.options.sizes) {
    const size_t count = size / sizeof(float);
    const size_t bytes = count * sizeof(float);
    std::byte* target = window.data + bytes;
    bench.copy(window.data, own, bytes);
    const auto count_wrong = [&] {
      const uint64_t wrong =
          count_unlike(bench.read(target, rfFloat32, count), static_cast<float>(previous + 1));
      bench.copy(target, own, bytes);
      return wrong;
    };
    const auto put = [&] {
      const rfWaitSignalDesc_t wait{1, previous, 0, 0};
      bench.require(rfPutSignal(window.data, count, rfFloat32, next, window.handle, bytes, 0, 0, 0,
                                bench.comm(), bench.stream()),
                    "PutSignal");
      bench.require(rfWaitSignal(1, &wait, bench.comm(), bench.stream()), "WaitSignal");
    };
    const auto send = [&] {
      rfGroupStart();
      rfSend(window.data, count, rfFloat32, next, bench.comm(), bench.stream());
      rfRecv(target, count, rfFloat32, previous, bench.comm(), bench.stream());
      bench.require(rfGroupEnd(), "GroupEnd");
    };
    bench.compare(text("{} bytes from the host", bytes),
                  {{"put + wait", put, count_wrong}, {"send + receive", send, count_wrong}});
    if (!bench.me().on_gpu() || bench.ours->info()->nodes > 1) continue;

    const KernelPut job{window.comm, window.handle, next,
                        bytes,       window.data,   address_of(bench, window, next) + bytes};
    const auto launch = [&](BenchKernel which) {
      constexpr unsigned kPutThreads = 512;
      gpu::load(bench_kernel(which), kPutThreads);
      return [&, which, blocks = static_cast<unsigned>(bench.ours->info()->blocks)] {
        gpu::launch(bench_kernel(which), blocks, 1, kPutThreads, &job, bench.stream());
      };
    };
    bench.compare(text("{} bytes from a kernel", bytes),
                  {{"unchecked copy", launch(BenchKernel::UncheckedPut), count_wrong},
                   {"checked put", launch(BenchKernel::CheckedPut), count_wrong}});
  }
}

void time_device_all_reduce(Bench& bench) {
  constexpr unsigned kThreads = WindowAllReduce::kThreads;
  const auto ranks = static_cast<unsigned>(bench.ranks.total);
  if (!bench.me().on_gpu() || bench.ours->info()->nodes > 1 || kThreads % ranks != 0) {
    throw UsageError(
        "device_all_reduce needs GPUs of one node, and a number of ranks that divides 512");
  }
  const gpu::Kernel kernel = bench_kernel(BenchKernel::WindowAllReduce);
  // All its blocks wait for their peers, so they must be resident together.
  const size_t room = gpu::load(kernel, kThreads) * gpu::device_info(bench.me().device).processors /
                      bench.ranks.sites.front().ranks.size();
  const size_t most = std::min<size_t>(room, RF_DEVICE_BARRIERS) * (kThreads / ranks) * 4;
  const BenchWindow window(bench, 2 * ranks * most * sizeof(float));
  const std::byte* in = bench.make(rfFloat32, most, sample);
  std::byte* out = bench.allocate(most * sizeof(float));
  for (const size_t size : bench.options.sizes) {
    const size_t count = size / 16 * 4;
    if (count == 0 || count > most) continue;
    const WindowAllReduce job{window.comm, window.handle, reinterpret_cast<const float*>(in),
                              reinterpret_cast<float*>(out), count};
    const auto count_wrong = [&] {
      const uint64_t wrong =
          count_unlike(bench.read(out, rfFloat32, count), static_cast<float>(ranks));
      bench.copy(out, in, count * sizeof(float));
      return wrong;
    };
    const auto library = [&] {
      bench.require(rfAllReduce(in, out, count, rfFloat32, rfSum, bench.comm(), bench.stream()),
                    "AllReduce");
    };
    const auto example = [&] {
      gpu::launch(kernel, ceil_div<unsigned>(count / 4, kThreads / ranks), 1, kThreads, &job,
                  bench.stream());
    };
    bench.compare(
        text("{} bytes of float32", count * sizeof(float)),
        {{"rfAllReduce", library, count_wrong}, {"the example's kernel", example, count_wrong}});
  }
}

}  // namespace rf::bench
