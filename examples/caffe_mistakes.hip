// The mistakes suspected in reports of multi-GPU Caffe dying with "Page not present", and the
// errors that replace the crash. Two solvers sum their gradients, and the second one's buffer is
// wrong.
//
//   hipcc -std=c++17 caffe_mistakes.hip $(pkg-config --cflags --libs ringfence) && ./a.out
#include <ringfence/ringfence.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "devices.hpp"

namespace {

constexpr int kSolvers = 2;
constexpr size_t kCount = size_t{1} << 20;

float* ones_on(int gpu, size_t count) {
  const std::vector<float> ones(count, 1.0F);
  void* memory = nullptr;
  check(hipSetDevice(gpu));
  check(hipMalloc(&memory, count * sizeof(float)));
  check(hipMemcpyAsync(memory, ones.data(), count * sizeof(float), hipMemcpyDefault, nullptr));
  check(hipStreamSynchronize(nullptr));
  return static_cast<float*>(memory);
}

/// The rank at fault knows at once. Its peers hear of it a moment later.
void print_failure(rfComm_t comm) {
  rfResult_t state = rfSuccess;
  for (int tries = 0; tries < 500 && state == rfSuccess; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    check(rfCommGetAsyncError(comm, &state));
  }
  std::printf("  %s\n", rfGetLastError(comm));
}

/// Returns the first error. Each try has a communicator of its own, since a refusal fails it.
rfResult_t sum_gradients(const char* situation, float* second_gradients) {
  std::printf("%s:\n", situation);
  const std::array<int, kSolvers> gpus{Device::ordinal_for(0), Device::ordinal_for(1)};
  const std::array<Device, kSolvers> devices{Device(gpus[0]), Device(gpus[1])};
  const std::array<float*, kSolvers> gradients{ones_on(gpus[0], kCount), second_gradients};
  std::array<rfComm_t, kSolvers> comms{};
  check(rfCommInitAll(comms.data(), kSolvers, gpus.data()));

  rfResult_t result = rfSuccess;
  const auto keep_first = [&](rfResult_t next) { result = result == rfSuccess ? next : result; };
  check(rfGroupStart());
  for (int i = 0; i < kSolvers; ++i) {
    keep_first(rfAllReduce(gradients[i], gradients[i], kCount, rfFloat32, rfSum, comms[i],
                           devices[i].stream()));
  }
  keep_first(rfGroupEnd());

  // After a page fault this would fail, and so would every later use of the GPU.
  for (const Device& device : devices) check(hipStreamSynchronize(device.stream()));
  if (result == rfSuccess) {
    const bool right = devices[0].read(gradients[0], kCount) == std::vector<float>(kCount, 2.0F);
    std::printf("  the sum is %s\n", right ? "right" : "wrong");
    if (!right) result = rfInternalError;
  } else {
    for (rfComm_t comm : comms) print_failure(comm);
  }
  for (rfComm_t comm : comms) check(rfCommAbort(comm));
  check(hipFree(gradients[0]));
  return result;
}

}  // namespace

int main() {
  const int second_gpu = Device::ordinal_for(1);
  bool as_promised = true;

  std::vector<float> pageable(kCount, 1.0F);
  as_promised &=
      sum_gradients("cpu_diff() where gpu_diff() was meant", pageable.data()) == rfInvalidBuffer;

  if (second_gpu != 0) {
    float* misplaced = ones_on(0, kCount);
    const rfResult_t result = sum_gradients("allocated before the solver set its GPU", misplaced);
    as_promised &= result == rfInvalidBuffer || result == rfSuccess;  // with peer access it works
    check(hipFree(misplaced));
  } else {
    std::puts("allocated before the solver set its GPU:\n  not shown, since it takes two GPUs");
  }

  float* too_short = ones_on(second_gpu, kCount / 2);
  as_promised &= sum_gradients("sized for a smaller net", too_short) == rfInvalidBuffer;
  check(hipFree(too_short));

  float* good = ones_on(second_gpu, kCount);
  as_promised &= sum_gradients("no mistake, in the same process", good) == rfSuccess;
  check(hipFree(good));
  return as_promised ? 0 : 1;
}
