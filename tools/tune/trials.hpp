// Times candidates on real ranks, with the benchmark's meter. Every function is collective.
#pragma once

#include <memory>

#include "base/settings.hpp"
#include "bench/meter.hpp"
#include "search.hpp"

namespace rf::tune {

class Trials final : public Timer {
 public:
  Trials(bench::Team& team, const Settings& settings, uint64_t largest, bool registered);

  [[nodiscard]] const Tuning::Group& group() const { return group_; }
  [[nodiscard]] int device() const { return ranks_.local.front().device; }

  Times time(std::span<const Tuning> candidates, std::span<const Point> points,
             bool check) override;
  void say(const std::string& progress) override;

 private:
  std::unique_ptr<bench::Communicator> connect(const Tuning& tuning);

  bench::Options options_;
  bench::Ranks ranks_;
  bench::Meter meter_;
  std::unique_ptr<bench::Library> library_ = bench::open_ringfence();
  bench::Buffers buffers_;
  Tuning::Group group_;
  bench::Stopwatch watch_;
  /// Last, and kept after a failure: its cause is reported before peers see an abort.
  std::vector<std::unique_ptr<bench::Communicator>> communicators_;
};

}  // namespace rf::tune
