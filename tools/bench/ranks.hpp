// The ranks that this process drives, and where all the others are.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pattern.hpp"
#include "platform/gpu.hpp"
#include "team.hpp"

namespace rf::bench {

/// One rank's device, apart from any library.
class LocalRank {
 public:
  LocalRank(int rank_number, int device_number);

  [[nodiscard]] bool on_gpu() const { return device != kHost; }
  /// Makes its GPU current.
  void select() const;
  /// Plain memory: the GPU runtime's, or the heap's.
  [[nodiscard]] gpu::Memory allocate(size_t bytes) const;
  /// Runs the job to its end, and returns the number of wrong elements.
  uint64_t run(PatternJob job) const;

  int rank;
  int device;
  gpu::Stream stream;  ///< null on the host, like the events
  gpu::Event start;
  gpu::Event stop;

 private:
  gpu::Memory wrong_on_device_;
  gpu::Memory wrong_on_host_;
};

/// Ranks that use one memory: a GPU's, or a machine's.
struct Site {
  std::string host;
  std::string name;
  std::string pci_address;  ///< empty for a CPU
  std::vector<int> ranks;
};

struct Ranks {
  /// Collective. A machine's ranks take its GPUs in turn.
  Ranks(Team& processes, int per_process, rfBackend_t backend);

  [[nodiscard]] bool on_gpu() const { return local.front().on_gpu(); }
  /// Throws UsageError unless each host rank can have that many bytes. The kernel would promise
  /// more than it has, and then kill some process.
  void require_room(size_t bytes) const;

  Team& team;
  int total = 0;
  int on_this_host = 0;
  std::vector<LocalRank> local;
  std::vector<Site> sites;
};

}  // namespace rf::bench
