#include "test_ranks.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>
#include <limits>
#include <numeric>
#include <thread>

#include "base/error.hpp"

namespace rf::cli {
namespace {

constexpr double kTimeoutSeconds = 30;
constexpr int kRounds = 3;  // the best counts, so a first use or another process doesn't
constexpr int kCallsInRound = 4;
constexpr size_t kPeriod = 1021;  // prime, so data that lands at the wrong offset shows

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> one_period(int first_rank, int last_rank) {
  std::vector<float> sums(kPeriod);
  for (int rank = first_rank; rank <= last_rank; ++rank) {
    for (size_t i = 0; i < kPeriod; ++i) {
      sums[i] += static_cast<float>(1 + ((i + (131 * static_cast<size_t>(rank))) % kPeriod));
    }
  }
  return sums;
}

void require_success(rfResult_t result, rfComm_t comm) {
  if (result != rfSuccess) throw Error(result, rfGetLastError(comm));
}

std::shared_ptr<void> allocate_on(int device, size_t bytes) {
  void* memory = nullptr;
  require_success(rfMemAllocOn(&memory, bytes, device), nullptr);
  return {memory, rfMemFree};
}

/// Seconds for one call in the fastest round.
double fastest(const std::function<void()>& call, const std::function<void()>& wait) {
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCallsInRound; ++i) call();
    wait();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / kCallsInRound);
  }
  return best;
}

}  // namespace

TestRanks::TestRanks(const std::vector<int>& devices, size_t bytes)
    : bytes_(bytes), scratch_(bytes / sizeof(float)) {
  for (const int device : devices) {
    const std::vector<float> period = one_period(size(), size());
    Rank& rank = ranks_.emplace_back();
    rank.device = device;
    const gpu::DeviceScope scope(device);
    if (device != kHost) rank.stream = gpu::make_stream();
    rank.send = allocate_on(device, bytes);
    rank.receive = allocate_on(device, bytes);
    for (size_t i = 0; i < scratch_.size(); ++i) scratch_[i] = period[i % kPeriod];
    copy(rank, rank.send.get(), scratch_.data());
    copy(rank, rank.receive.get(), scratch_.data());  // unlike anything that it is to receive
    finish(rank);
  }
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.timeoutSeconds = kTimeoutSeconds;
  config.backend = devices.front() == kHost ? rfBackendHost : rfBackendGpu;
  std::vector<rfComm_t> comms(devices.size());
  require_success(rfCommInitAllConfig(comms.data(), size(), devices.data(), &config), nullptr);
  for (int rank = 0; rank < size(); ++rank) ranks_[rank].comm = comms[rank];
}

TestRanks::~TestRanks() {
  for (const Rank& rank : ranks_) rfCommDestroy(rank.comm);
}

std::string TestRanks::warning(int rank) const { return rfGetLastWarning(ranks_[rank].comm); }

void TestRanks::finish(const Rank& rank) {
  if (rank.device != kHost) gpu::synchronize(rank.stream.get());
  if (rank.comm == nullptr) return;
  rfResult_t state = rfSuccess;
  require_success(rfCommGetAsyncError(rank.comm, &state), rank.comm);
  require_success(state, rank.comm);
}

void TestRanks::copy(const Rank& rank, void* to, const void* from) const {
  if (rank.device == kHost) {
    std::memcpy(to, from, bytes_);
  } else {
    gpu::copy(to, from, bytes_, rank.stream.get());
  }
}

double TestRanks::measure(const std::vector<int>& ranks,
                          const std::function<rfResult_t(int rank)>& call) {
  std::vector<double> seconds(ranks.size());
  std::vector<std::exception_ptr> errors(ranks.size());
  const auto work = [&](size_t i) {
    try {
      const Rank& rank = ranks_[ranks[i]];
      const gpu::DeviceScope scope(rank.device);
      seconds[i] =
          fastest([&] { require_success(call(ranks[i]), rank.comm); }, [&] { finish(rank); });
    } catch (...) {
      errors[i] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < ranks.size(); ++i) threads.emplace_back(work, i);
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return static_cast<double>(bytes_) / std::ranges::max(seconds) / 1e9;
}

void TestRanks::expect(int rank, int first, int last) {
  const gpu::DeviceScope scope(ranks_[rank].device);
  copy(ranks_[rank], scratch_.data(), ranks_[rank].receive.get());
  finish(ranks_[rank]);
  const std::vector<float> period = one_period(first, last);
  for (size_t i = 0; i < scratch_.size(); ++i) {
    if (scratch_[i] != period[i % kPeriod]) {
      fail(rfInternalError, "rank {} got {} in element {}, where {} is right", rank, scratch_[i], i,
           period[i % kPeriod]);
    }
  }
}

double TestRanks::copy_gbps() {
  const Rank& rank = ranks_.front();
  const gpu::DeviceScope scope(rank.device);
  const double seconds =
      fastest([&] { copy(rank, rank.receive.get(), rank.send.get()); }, [&] { finish(rank); });
  return static_cast<double>(bytes_) / seconds / 1e9;
}

double TestRanks::send_gbps(int from, int to) {
  const size_t count = scratch_.size();
  const double gbps = measure({from, to}, [&](int index) {
    const Rank& rank = ranks_[index];
    return index == from
               ? rfSend(rank.send.get(), count, rfFloat32, to, rank.comm, rank.stream.get())
               : rfRecv(rank.receive.get(), count, rfFloat32, from, rank.comm, rank.stream.get());
  });
  expect(to, from, from);
  return gbps;
}

double TestRanks::all_reduce_gbps() {
  std::vector<int> everyone(ranks_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  const double gbps = measure(everyone, [&](int index) {
    const Rank& rank = ranks_[index];
    return rfAllReduce(rank.send.get(), rank.receive.get(), scratch_.size(), rfFloat32, rfSum,
                       rank.comm, rank.stream.get());
  });
  for (const int rank : everyone) expect(rank, 0, size() - 1);
  return gbps * 2 * (size() - 1) / size();
}

}  // namespace rf::cli
