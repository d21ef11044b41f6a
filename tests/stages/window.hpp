// A symmetric window of int32 on each of a thread's ranks.
#pragma once

#include "stages/arrays.hpp"

namespace rf::test {

class TestWindow {
 public:
  /// On the rank's device, unless some rank's is the CPU or `on_host` says so.
  TestWindow(Comm& comm, size_t count, int flags = RF_WINDOW_DEFAULT, bool on_host = false)
      : comm_(comm), handles_(comm.members().size()) {
    for (const Member& me : comm.members()) {
      const int device = on_host || !on_gpus(me.rank->setup) ? RF_DEVICE_HOST : me.rank->device;
      void* memory = nullptr;
      require(rfMemAllocOn(&memory, count * sizeof(int32_t) + 2 * Array::kGuard, device),
              "rfMemAllocOn");
      memory_.emplace_back(memory, rfMemFree);
      arrays_
          .emplace_back(*me.rank, static_cast<std::byte*>(memory) + Array::kGuard, rfInt32, count)
          .write(Doubles(count));
    }
    enqueue(comm, [&](size_t slot, const Member& me) {
      return rfCommWindowRegister(me.handle, arrays_[slot].data(), count * sizeof(int32_t),
                                  &handles_[slot], flags);
    });
  }
  TestWindow(const TestWindow&) = delete;
  TestWindow& operator=(const TestWindow&) = delete;
  ~TestWindow() { deregister(); }

  void deregister() {
    rfGroupStart();
    for (size_t slot = 0; slot < handles_.size(); ++slot) {
      EXPECT_EQ(rfCommWindowDeregister(comm_.members()[slot].handle,
                                       std::exchange(handles_[slot], nullptr)),
                rfSuccess);
    }
    EXPECT_EQ(rfGroupEnd(), rfSuccess) << rfGetLastError(nullptr);
  }

  /// For a communicator that ends first.
  void leave_registered() { handles_.clear(); }

  [[nodiscard]] rfWindow_t handle(size_t slot = 0) const { return handles_[slot]; }
  [[nodiscard]] const Array& array(size_t slot = 0) const { return arrays_[slot]; }

 private:
  Comm& comm_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Array> arrays_;
  std::vector<rfWindow_t> handles_;
};

/// What a rank puts in a round.
inline Doubles message_of(int rank, int round, size_t count) {
  Doubles values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = static_cast<double>(mix(mix(rank, round), i) % 1'000'000);
  return values;
}

}  // namespace rf::test
