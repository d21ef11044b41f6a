// Data-parallel training, with one thread driving every device. Each rank has a copy of a linear
// model and samples of its own, and an all-reduce averages the gradients at each step.
//
//   hipcc -x hip -std=c++17 data_parallel.cpp $(pkg-config --cflags --libs ringfence)   # on GPUs
//   c++ -std=c++17 data_parallel.cpp $(pkg-config --cflags --libs ringfence)            # on CPUs
//   ./a.out [RANKS]
#include <ringfence/ringfence.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "linear_model.hpp"

namespace {

constexpr int kSteps = 200;

struct Rank {
  Device device;
  rfComm_t comm = nullptr;
  Replica* replica = nullptr;
};

std::vector<Rank> start(int count) {
  std::vector<int> ordinals(count);
  for (int rank = 0; rank < count; ++rank) ordinals[rank] = Device::ordinal_for(rank);
  std::vector<rfComm_t> comms(count);
  check(rfCommInitAll(comms.data(), count, ordinals.data()));

  std::vector<Rank> ranks;
  for (int rank = 0; rank < count; ++rank) {
    void* memory = nullptr;  // peers use memory from rfMemAlloc zero-copy
    check(rfMemAllocOn(&memory, sizeof(Replica), ordinals[rank]));
    auto* replica = static_cast<Replica*>(memory);
    ranks.push_back({Device(ordinals[rank]), comms[rank], replica});
    ranks[rank].device.for_each(kSamples, MakeSample{replica, rank});
    ranks[rank].device.for_each(kFeatures, Guess{replica, rank});
  }
  return ranks;
}

// Nothing here waits for a GPU: each rank's stream keeps its kernels and collectives in order.
void train(const std::vector<Rank>& ranks) {
  check(rfGroupStart());
  for (const auto& [device, comm, replica] : ranks) {
    check(rfBcast(replica->weights, kFeatures, rfFloat32, 0, comm, device.stream()));
  }
  check(rfGroupEnd());

  for (int step = 0; step < kSteps; ++step) {
    for (const auto& [device, comm, replica] : ranks) {
      device.for_each(kSamples, Forward{replica});
      device.for_each(kFeatures, Backward{replica});
    }
    check(rfGroupStart());
    for (const auto& [device, comm, replica] : ranks) {
      check(rfAllReduce(replica->gradient, replica->gradient, kFeatures, rfFloat32, rfAvg, comm,
                        device.stream()));
    }
    check(rfGroupEnd());
    for (const auto& [device, comm, replica] : ranks) device.for_each(kFeatures, Update{replica});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const long count = argc > 1 ? std::strtol(argv[1], nullptr, 10) : Device::count();
  if (count < 1 || count > 64) {
    std::fprintf(stderr, "usage: %s [RANKS], from 1 to 64\n", argv[0]);
    return 2;
  }
  const std::vector<Rank> ranks = start(static_cast<int>(count));
  train(ranks);

  std::vector<std::vector<float>> models;
  for (const auto& [device, comm, replica] : ranks) {
    models.push_back(device.read(replica->weights, kFeatures));
    rfResult_t state = rfSuccess;  // what went wrong on a GPU after its call had returned
    check(rfCommGetAsyncError(comm, &state));
    check(state, comm);
  }
  for (const auto& [device, comm, replica] : ranks) check(rfCommDestroy(comm));
  for (const auto& [device, comm, replica] : ranks) check(rfMemFree(replica));

  const bool same = std::count(models.begin(), models.end(), models[0]) == count;
  std::printf("%ld ranks have %s weights, %.1e away from the true ones\n", count,
              same ? "the same" : "different", distance(models[0]));
  return same && distance(models[0]) < 1e-3F ? 0 : 1;
}
