// What the C++ examples need of a device: GPUs when a HIP compiler builds them, else CPUs.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <type_traits>
#include <vector>

inline void check(rfResult_t result, rfComm_t comm = nullptr) {
  if (result == rfSuccess) return;
  std::fprintf(stderr, "%s\n", rfGetLastError(comm));
  std::exit(1);
}

#if __HIPCC__ || EXAMPLES_ON_GPU

#include <hip/hip_runtime.h>

#define ANYWHERE __host__ __device__

inline void check(hipError_t status) {
  if (status == hipSuccess) return;
  std::fprintf(stderr, "%s\n", hipGetErrorString(status));
  std::exit(1);
}

template <class Work>
__global__ void each_thread(Work work) {
  work(static_cast<int>(threadIdx.x));
}

class Device {
 public:
  static int count() {
    int gpus = 0;
    if (hipGetDeviceCount(&gpus) == hipSuccess && gpus > 0) return gpus;
    std::puts("skipped: there is no GPU");
    std::exit(77);
  }
  /// Ranks share GPUs where there are too few.
  static int ordinal_for(int rank) { return rank % count(); }

  explicit Device(int ordinal) : ordinal_(ordinal) {
    hipStream_t made = nullptr;
    check(hipSetDevice(ordinal));
    check(hipStreamCreateWithFlags(&made, hipStreamNonBlocking));
    stream_.reset(made, hipStreamDestroy);
  }

  [[nodiscard]] hipStream_t stream() const { return stream_.get(); }

  /// Enqueues work(0) to work(items - 1), for at most 1,024 items.
  template <class Work>
  void for_each(int items, Work work) const {
    check(hipSetDevice(ordinal_));
    each_thread<<<1, items, 0, stream()>>>(work);
    check(hipGetLastError());
  }

  void synchronize() const { check(hipStreamSynchronize(stream())); }

  /// Waits for everything enqueued so far.
  template <class T>
  [[nodiscard]] std::vector<T> read(const T* data, size_t count) const {
    std::vector<T> copy(count);
    check(hipSetDevice(ordinal_));
    check(hipMemcpyAsync(copy.data(), data, count * sizeof(T), hipMemcpyDefault, stream()));
    synchronize();
    return copy;
  }

 private:
  int ordinal_;
  std::shared_ptr<std::remove_pointer_t<hipStream_t>> stream_;
};

#else

#define ANYWHERE

class Device {
 public:
  static int count() { return 4; }
  static int ordinal_for(int /*rank*/) { return RF_DEVICE_HOST; }

  explicit Device(int /*ordinal*/) {}

  [[nodiscard]] void* stream() const { return nullptr; }

  template <class Work>
  void for_each(int items, Work work) const {
    for (int item = 0; item < items; ++item) work(item);
  }

  void synchronize() const {}

  template <class T>
  [[nodiscard]] std::vector<T> read(const T* data, size_t count) const {
    return {data, data + count};
  }
};

#endif
