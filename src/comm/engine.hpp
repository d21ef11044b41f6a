// All that a rank has once its communicator is made. Making it is collective.
#pragma once

#include <memory>
#include <optional>

#include "comm/agreement.hpp"
#include "comm/experts.hpp"
#include "comm/health.hpp"
#include "comm/roster.hpp"
#include "comm/scratch.hpp"
#include "comm/watchdog.hpp"
#include "comm/windows.hpp"
#include "executor/executor.hpp"
#include "schedule/picker.hpp"

namespace rf {

class Engine {
 public:
  /// `device` is current. A failure is passed to `health`, and so to the peers, before it is
  /// thrown.
  Engine(std::unique_ptr<Mesh> mesh, int device, const Settings& settings,
         std::shared_ptr<Health> health, std::shared_ptr<Hold> hold);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Waits until the rank's calls are over and their data has left. False if the deadline passed.
  bool drain(const Deadline& deadline);

  [[nodiscard]] Mesh& mesh() const { return *attachment_.mesh; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const Picker& picker() const { return *picker_; }
  [[nodiscard]] const Tracker& tracker() const { return tracker_; }
  [[nodiscard]] Links& links() const { return *links_; }
  [[nodiscard]] Windows& windows() const { return *windows_; }
  [[nodiscard]] const Watchdog& watchdog() const { return *watchdog_; }
  [[nodiscard]] Agreement& agreement() const { return *agreement_; }
  [[nodiscard]] Executor& executor() const { return *executor_; }
  [[nodiscard]] DeviceTables& tables() const { return *tables_; }
  [[nodiscard]] SymmetricWindows& symmetric() const { return *symmetric_; }
  [[nodiscard]] ExpertsRegistry& experts() const { return *experts_; }
  [[nodiscard]] Scratch& scratch() const { return *scratch_; }
  [[nodiscard]] const Sizing& sizing() const { return sizing_; }
  [[nodiscard]] int device() const { return device_; }
  /// Whether this node's GPUs can use each other's ordinary memory.
  [[nodiscard]] bool maps_gpus() const { return maps_gpus_; }
  /// The same on all ranks: whether a stage's kernel may exchange packets with every other rank.
  [[nodiscard]] bool stages_use_packets() const { return stages_use_packets_; }
  [[nodiscard]] bool reduces_fnuz() const {
    return device_ == kHost || gpu::device_info(device_).reduces_fnuz;
  }
  [[nodiscard]] bool uses_outboxes() const { return uses_outboxes_; }

 private:
  /// Keeps Health attached for as long as the mesh lives.
  struct Attachment {
    std::shared_ptr<Health> health;
    std::unique_ptr<Mesh> mesh;
    Attachment(std::shared_ptr<Health> its_health, std::unique_ptr<Mesh> its_mesh)
        : health(std::move(its_health)), mesh(std::move(its_mesh)) {
      health->attach(*mesh);
    }
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment() { health->detach(); }
  };

  void build(const Settings& settings);
  Network::Pointer open_network(const Roster& roster, const Settings& settings,
                                const Deadline& deadline) const;
  void link_up(const Roster& roster, Network::Pointer network, const Settings& settings,
               const Deadline& deadline);
  /// Tells those neighbours `mine`, and returns the bits that all of them have too.
  uint8_t agree(std::span<const Neighbour> peers, uint8_t mine, const Deadline& deadline) const;
  // Each is destroyed before those above it, which it uses.
  Attachment attachment_;
  std::shared_ptr<Hold> hold_;
  int device_;
  Tracker tracker_;
  Placement placement_;
  Sizing sizing_;
  bool uses_outboxes_ = false;
  bool maps_gpus_ = false;
  bool stages_use_packets_ = false;
  std::unique_ptr<Scratch> scratch_ = std::make_unique<Scratch>();
  std::unique_ptr<Picker> picker_;
  std::unique_ptr<Links> links_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Windows> windows_;
  std::unique_ptr<DeviceTables> tables_;
  std::unique_ptr<SymmetricWindows> symmetric_;
  std::unique_ptr<ExpertsRegistry> experts_ = std::make_unique<ExpertsRegistry>();
  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<Agreement> agreement_;
};

}  // namespace rf
