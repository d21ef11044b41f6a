// A communicator in this process, made through the public API, that times and checks transfers.
#pragma once

#include <ringfence/ringfence.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "platform/gpu.hpp"

namespace rf::cli {

/// Rates are in GB/s. A call that fails, or an element that is wrong, throws.
class TestRanks {
 public:
  /// A rank on each device, or on kHost, with messages of `bytes`.
  TestRanks(const std::vector<int>& devices, size_t bytes);
  TestRanks(const TestRanks&) = delete;
  TestRanks& operator=(const TestRanks&) = delete;
  ~TestRanks();

  [[nodiscard]] int size() const { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] std::string warning(int rank) const;

  /// A plain copy in the memory of rank 0, as a yardstick for ranks that share it.
  double copy_gbps();
  double send_gbps(int from, int to);
  /// The bus bandwidth, which compares with that of links.
  double all_reduce_gbps();

 private:
  struct Rank {
    int device = kHost;
    rfComm_t comm = nullptr;
    gpu::Stream stream;
    std::shared_ptr<void> send;
    std::shared_ptr<void> receive;
  };

  static void finish(const Rank& rank);
  void copy(const Rank& rank, void* to, const void* from) const;
  /// Each rank makes `call` over and over on a thread of its own. Returns the message's rate.
  double measure(const std::vector<int>& ranks, const std::function<rfResult_t(int rank)>& call);
  /// Compares what `rank` received with the sum of what the ranks `first` to `last` send.
  void expect(int rank, int first, int last);

  size_t bytes_;
  std::vector<float> scratch_;
  std::vector<Rank> ranks_;
};

}  // namespace rf::cli
