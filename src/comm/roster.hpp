// Who the ranks are. Each shows its peer info when they meet, and all draw the same conclusions
// from them.
#pragma once

#include <array>
#include <vector>

#include "base/settings.hpp"
#include "bootstrap/mesh.hpp"
#include "executor/sizing.hpp"
#include "transport/links.hpp"

namespace rf {

struct PeerInfo {
  std::array<uint8_t, 16> uuid{};
  std::array<char, 16> pci_address{};
  uint64_t cpu_mask = 0;  ///< a hash of the CPUs that it may run on
  int32_t cpus = 0;
  int32_t first_cpu = -1;
  int32_t resident_blocks = 0;  ///< 0 for a CPU rank
  int32_t max_blocks = 0;
  /// Hashes of the settings that all ranks must share.
  std::array<uint64_t, 6> settings{};

  [[nodiscard]] bool on_gpu() const { return resident_blocks != 0; }
};

/// `device` is current. Throws if this build cannot run on it.
Introduction introduce(int device, int rank, const Settings& settings);
/// For a rank that cannot take part: the others fail with its reason instead of waiting for it.
Introduction excuse(const Error& error, const Settings& settings);
/// What the first rank of a node tells the others in Roster::place.
Bytes encode_plan(const NodeLinks& links);

class Roster {
 public:
  /// Throws if a rank is excused, the ranks' settings differ, or a limit is passed.
  Roster(const Mesh& mesh, const Settings& settings);

  /// Collective: the first rank of each node reads its topology, and tells the rest.
  Placement place(Mesh& mesh, const Settings& settings, const Deadline& deadline) const;

  [[nodiscard]] const Census& census() const { return census_; }
  [[nodiscard]] Neighbour describe(int peer) const;
  /// The ranks of this process on this rank's GPU.
  [[nodiscard]] std::vector<int> colocated() const;
  /// This rank's share of the CPUs that it may run on; 0 if ranks outnumber them.
  [[nodiscard]] int cores() const;
  [[nodiscard]] Seat seat(int rank) const {
    return {infos_[rank].pci_address.data(), infos_[rank].first_cpu};
  }

 private:
  void check_settings() const;
  void find_nodes(const std::vector<int>& sizes);
  void take_census();
  [[nodiscard]] bool share_gpu(int a, int b) const;

  const Mesh& mesh_;
  std::vector<PeerInfo> infos_;
  std::vector<std::vector<int>> nodes_;
  std::vector<int> node_of_;
  Census census_;
};

}  // namespace rf
