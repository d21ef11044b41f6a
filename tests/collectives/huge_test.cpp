// Messages whose length doesn't fit in 31 or 32 bits.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "collectives/setups.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

constexpr size_t k2GiB = size_t{1} << 31;
constexpr size_t k4GiB = size_t{1} << 32;

/// A buffer that repeats one window. On the CPU most windows are the same memory, mapped again, so
/// it costs a few MiB. Those where an index could overflow, or that it would reach, are not.
class HugeBuffer {
 public:
  static size_t window() { return Pattern::kPeriod * 4 * getpagesize(); }

  HugeBuffer(const Rank& rank, size_t bytes) : rank_(rank), bytes_(bytes) {
    const size_t windows = bytes / window() + 1;
    for (const size_t at : {size_t{0}, k2GiB - 1, k2GiB, bytes - 1, bytes}) {
      own_.push_back(at / window());
    }
    if (rank.on_gpu()) {
      const gpu::DeviceScope scope(rank.device);
      memory_ = gpu::allocate(windows * window());
      return;
    }
    const size_t length = windows * window();
    void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const Fd repeated(memfd_create("window", MFD_CLOEXEC));
    if (start == MAP_FAILED || ftruncate(repeated.get(), static_cast<off_t>(window())) != 0) {
      throw std::bad_alloc();
    }
    memory_ = {static_cast<std::byte*>(start), [length](std::byte* data) { munmap(data, length); }};
    for (size_t index = 0; index < windows; ++index) {
      if (std::ranges::count(own_, index) > 0) continue;
      if (mmap(data() + index * window(), window(), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_FIXED | MAP_POPULATE, repeated.get(), 0) == MAP_FAILED) {
        throw std::bad_alloc();
      }
    }
  }

  [[nodiscard]] std::byte* data() const { return memory_.get(); }

  /// Byte i becomes (i % period) * factor, beyond the buffer's end too.
  void fill(int factor) const {
    rank_.copy(data(), pattern(factor).data(), window());
    for (size_t index = 1; index <= bytes_ / window(); ++index) {
      if (rank_.on_gpu() || index == 1 || std::ranges::count(own_, index) > 0) {
        rank_.start_copy(data() + index * window(), data(), window());
      }
    }
    rank_.synchronize();
  }

  /// In some windows, bytes follow `factor` up to the buffer's end and `beyond` after it.
  void expect(int factor, int beyond) const {
    std::vector<size_t> windows = own_;
    windows.push_back(bytes_ / window() / 3);
    for (const size_t index : windows) {
      std::vector<uint8_t> wanted = pattern(beyond);
      std::copy_n(pattern(factor).begin(), std::min(window(), bytes_ - index * window()),
                  wanted.begin());
      std::vector<uint8_t> got(window());
      rank_.copy(got.data(), data() + index * window(), window());
      ASSERT_TRUE(got == wanted) << "at byte "
                                 << index * window() +
                                        (std::ranges::mismatch(got, wanted).in1 - got.begin());
    }
  }

 private:
  static std::vector<uint8_t> pattern(int factor) {
    std::vector<uint8_t> period(Pattern::kPeriod);
    for (size_t i = 0; i < period.size(); ++i) period[i] = (i + 1) * factor;
    std::vector<uint8_t> bytes;
    while (bytes.size() < window()) bytes.insert(bytes.end(), period.begin(), period.end());
    return bytes;
  }

  const Rank& rank_;
  size_t bytes_;
  std::vector<size_t> own_;
  gpu::Memory memory_;
};

RF_SUITE(Huge,
         choose({{Backend::Host, 2, Launch::Processes}, {Backend::Gpu, 2, Launch::Threads}},
                [](const Setup& setup) { return setup.ranks == 2 && has_own_threads(setup); }));

void check_huge(Rank& me, size_t bytes, std::span<const Kind> kinds) {
  constexpr int kStale = 77;
  const HugeBuffer send(me, bytes);
  const HugeBuffer recv(me, bytes);
  send.fill(me.id + 1);
  const bool all = me.setup.backend == Backend::Gpu || options().effort == Effort::Full;
  for (const rfAlgorithm_t algorithm : std::span(kAlgorithms).last(all ? 3 : 1)) {
    const Comm comm(me, config_for(algorithm));
    for (const Kind kind : all ? kinds : kinds.first(1)) {
      const Call call{.kind = kind, .type = rfUint8, .count = bytes};
      SCOPED_TRACE(testing::Message() << "algorithm " << algorithm << ", " << call.describe());
      recv.fill(kStale);
      me.meet();
      rfResult_t result = rfGroupStart();
      int factor = 2;
      if (kind == Kind::AllReduce) {
        rfAllReduce(send.data(), recv.data(), bytes, rfUint8, rfSum, comm.get(), me.stream());
        factor = 3;
      } else if (kind == Kind::Broadcast) {
        rfBroadcast(send.data(), recv.data(), bytes, rfUint8, 1, comm.get(), me.stream());
      } else {
        rfSend(send.data(), bytes, rfUint8, 1 - me.id, comm.get(), me.stream());
        rfRecv(recv.data(), bytes, rfUint8, 1 - me.id, comm.get(), me.stream());
        factor = 2 - me.id;
      }
      result = std::max(result, rfGroupEnd());
      require(outcome(me, comm.get(), result), "the call", comm.get());
      recv.expect(factor, kStale);
    }
  }
  me.meet();
}

TEST_P(Huge, TwoGiBAndOneByteAreRight) {
  if (options().effort < Effort::Normal) GTEST_SKIP() << "needs RF_TEST_EFFORT=normal";
  run([](Rank& me) {
    check_huge(me, k2GiB + 1, std::array{Kind::Shift, Kind::AllReduce, Kind::Broadcast});
  });
}

TEST_P(Huge, FourGiBAndOneByteAreRight) {
  if (options().effort < Effort::Normal) GTEST_SKIP() << "needs RF_TEST_EFFORT=normal";
  run([](Rank& me) {
    check_huge(me, k4GiB + 1, std::array{Kind::AllReduce, Kind::Broadcast, Kind::Shift});
  });
}

}  // namespace
}  // namespace rf::test
