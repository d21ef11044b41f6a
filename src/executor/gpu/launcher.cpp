#include "executor/gpu/launcher.hpp"

#include <algorithm>

#include "executor/gpu/crew.hpp"

namespace rf {
namespace {

using kernels::Work;

/// One rank's part in a launch.
class Part {
 public:
  explicit Part(GpuAssignment& assignment) : assignment_(&assignment) {}

  [[nodiscard]] GpuExecutor& executor() const { return *assignment_->executor; }
  [[nodiscard]] gpu::StreamRef stream() const { return jobs()[0]->stream; }
  [[nodiscard]] std::span<const Job* const> jobs() const { return assignment_->jobs; }
  [[nodiscard]] uint64_t capture() const { return capture_; }
  [[nodiscard]] bool failed() const { return assignment_->error != nullptr; }

  /// Runs `body` on the rank's device, unless the rank has failed. What it throws fails the rank.
  template <class Body>
  void attempt(Body body) const {
    if (failed()) return;
    try {
      const gpu::DeviceScope scope(executor().device());
      body();
    } catch (...) {
      assignment_->error = std::current_exception();
    }
  }

  void open(std::span<Work> works) {
    capture_ = gpu::capture_id(stream());
    for (const Job* job : jobs()) {
      for (void* other : job->other_streams) executor().follow(stream(), other);
    }
    executor().ordering().before(stream(), capture_);
    std::ranges::transform(jobs(), works.begin(),
                           [&](const Job* job) { return executor().plan(*job, capture_); });
  }

  void launch_alone(std::span<const Work> works) const {
    launch_works(works, 1, stream());
    executor().ordering().launched(works);
  }

  void close() const {
    executor().ordering().after(stream(), capture_);
    for (const Job* job : jobs()) {
      for (void* other : job->other_streams) executor().follow(other, stream());
    }
  }

  void await_crew() const {
    executor().crew()->await(executor(), stream(), Patience(assignment_->timeout_seconds));
  }

 private:
  GpuAssignment* assignment_;
  uint64_t capture_ = 0;
};

struct Planned {
  Part part;
  std::vector<Work> works;
  bool awaits_crew = false;
};

/// One kernel for several ranks, on the first one's stream.
void launch_together(std::span<Planned> ranks) {
  const Part& lead = ranks[0].part;
  for (const Planned& rank : ranks) rank.part.executor().follow(lead.stream(), rank.part.stream());
  const size_t total = ranks[0].works.size();
  for (size_t done = 0; done < total;) {
    const size_t each = std::min(total - done, kernels::kBatchWorks / ranks.size());
    std::vector<Work> works;
    for (const Planned& rank : ranks)
      std::copy_n(&rank.works[done], each, std::back_inserter(works));
    launch_works(works, ranks.size(), lead.stream());
    for (const Planned& rank : ranks) {
      rank.part.executor().ordering().launched({&rank.works[done], each});
    }
    done += each;
  }
  for (const Planned& rank : ranks) rank.part.executor().follow(rank.part.stream(), lead.stream());
}

/// Launches ranks of one crew, or hands their Works to it if other threads drive the rest.
void launch_crew(std::span<Planned> ranks) {
  const Part& lead = ranks[0].part;
  Crew& crew = *lead.executor().crew();
  const bool one_capture = std::ranges::all_of(
      ranks, [&](const Planned& rank) { return rank.part.capture() == lead.capture(); });
  // Only a collective is sure to be called by every rank, and only outside graphs can it be joined.
  const bool joins = ranks.size() < crew.size() && one_capture && lead.capture() == 0 &&
                     lead.jobs()[0]->by_all_ranks;
  if (!joins && one_capture) {
    lead.attempt([&] { launch_together(ranks); });
    return;
  }
  for (Planned& rank : ranks) {
    rank.part.attempt([&] {
      if (!joins) return rank.part.launch_alone(rank.works);
      crew.submit(rank.part.executor(), rank.works, rank.part.stream());
      rank.awaits_crew = true;
    });
  }
}

}  // namespace

void launch_on_gpus(std::span<GpuAssignment> assignments) {
  if (assignments.size() == 1 && assignments[0].executor->crew() == nullptr &&
      assignments[0].jobs.size() == 1) {
    Part part(assignments[0]);
    part.attempt([&] {
      Work work{};
      part.open({&work, 1});
      part.launch_alone({&work, 1});
      part.close();
    });
    return;
  }

  // Plan everything first: planning may wait for the device, which a launched kernel could hold.
  std::vector<Planned> planned;
  for (GpuAssignment& assignment : assignments) {
    Planned rank{Part(assignment), std::vector<Work>(assignment.jobs.size())};
    rank.part.attempt([&] { rank.part.open(rank.works); });
    if (!rank.part.failed()) planned.push_back(std::move(rank));
  }
  const auto crew_of = [](const Planned& rank) { return rank.part.executor().crew(); };
  for (auto first = planned.begin(); first != planned.end();) {
    auto last = first + 1;
    if (crew_of(*first) == nullptr) {
      first->part.attempt([&] { first->part.launch_alone(first->works); });
    } else {
      last = std::stable_partition(last, planned.end(), [&](const Planned& rank) {
        return crew_of(rank) == crew_of(*first);
      });
      launch_crew({first, last});
    }
    first = last;
  }
  for (const Planned& rank : planned) {
    rank.part.attempt([&] {
      if (rank.awaits_crew) rank.part.await_crew();
      rank.part.close();
    });
  }
}

}  // namespace rf
