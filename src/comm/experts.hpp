// The set-up of dispatch and combine: its sizes, its window, and its routes.
// stages/experts_arguments.hpp describes the memory.
#pragma once

#include <map>
#include <mutex>

#include "comm/symmetric.hpp"
#include "stages/experts_arguments.hpp"

namespace rf {

class Engine;

struct Experts {
  /// Throws if the config is out of range. Allocates nothing.
  Experts(const Engine& engine, const rfExpertsConfig_t& config);

  /// With all that is the same in every call. Its pointers are null until the experts are joined.
  stages::Exchange exchange{};
  rfExpertsInfo_t info{};
  uint64_t outbox_bytes = 0;
  int memory_device = kHost;
  uint64_t memory_bytes = 0;
  /// On other nodes: all ranks, and those whose mirrors this rank holds.
  std::vector<stages::AwaitedSignals> remote;
  std::vector<stages::AwaitedSignals> mirrored;
  std::shared_ptr<std::byte> tables;  ///< the turn and the routes
};

/// Any thread may call any method. The rank's device is current.
class ExpertsRegistry {
 public:
  /// Takes the next window's number, and allocates. The result is collective, and does the rest.
  std::function<void()> create(const Engine& engine, const rfExpertsConfig_t* config,
                               WindowHandle& handle);
  /// Collective.
  void destroy(const Engine& engine, WindowHandle handle);
  /// Throws rfInvalidHandle.
  std::shared_ptr<const Experts> find(WindowHandle handle) const;

 private:
  uint32_t take_counter();
  void forget(WindowHandle handle, uint32_t counter);

  mutable std::mutex mutex_;
  std::set<uint32_t> taken_counters_;
  std::map<WindowHandle, std::shared_ptr<const Experts>> all_;
  std::vector<std::shared_ptr<const Experts>>
      kept_;  ///< destroyed, while a failed call may use them
};

}  // namespace rf
