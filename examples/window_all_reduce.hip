// Runs the kernel of window_all_reduce.hpp on two ranks.
//
//   hipcc -std=c++17 window_all_reduce.hip $(pkg-config --cflags --libs ringfence) && ./a.out
#include <array>

#include "devices.hpp"
#include "window_all_reduce.hpp"

struct Count {
  float* data;
  int first;
  ANYWHERE void operator()(int i) const { data[i] = static_cast<float>(first + i); }
};

int main() {
  constexpr int kRanks = 2;
  constexpr int kCount = 1024;
  const std::array gpus{Device::ordinal_for(0), Device::ordinal_for(1)};
  const std::array devices{Device(gpus[0]), Device(gpus[1])};
  std::array<rfComm_t, kRanks> comms{};
  std::array<WindowAllReduce, kRanks> jobs{};
  check(rfCommInitAll(comms.data(), kRanks, gpus.data()));

  check(rfGroupStart());  // since one thread registers for both
  for (int rank = 0; rank < kRanks; ++rank) {
    void* memory = nullptr;
    check(rfMemAllocOn(&memory, (1 + 2 * kRanks) * kCount * sizeof(float), gpus[rank]));
    auto* data = static_cast<float*>(memory);
    jobs[rank] = {{}, nullptr, data, data, kCount};
    devices[rank].for_each(kCount, Count{data, rank});
    check(rfCommWindowRegister(comms[rank], data + kCount, 2 * kRanks * kCount * sizeof(float),
                               &jobs[rank].window, RF_WINDOW_DEFAULT));
    check(rfCommGetDevComm(comms[rank], RF_DEVICE_VERSION, &jobs[rank].comm));
  }
  check(rfGroupEnd());

  constexpr unsigned kThreads = WindowAllReduce::kThreads;
  for (int rank = 0; rank < kRanks; ++rank) {
    check(hipSetDevice(gpus[rank]));
    window_all_reduce<<<kCount / 4 * kRanks / kThreads, kThreads, 0, devices[rank].stream()>>>(
        jobs[rank]);
  }
  for (int rank = 0; rank < kRanks; ++rank) {
    const std::vector<float> sums = devices[rank].read(jobs[rank].out, kCount);
    rfResult_t state = rfSuccess;
    check(rfCommGetAsyncError(comms[rank], &state));
    check(state, comms[rank]);
    std::printf("rank %d has %g %g ... %g\n", rank, sums[0], sums[1], sums.back());
  }
  for (rfComm_t comm : comms) check(rfCommDestroy(comm));
}
