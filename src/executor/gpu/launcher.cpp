// Puts the calls of GPU ranks into their streams, with as few launches as it can.
#include <algorithm>

#include "base/log.hpp"
#include "executor/gpu/colocated.hpp"
#include "executor/gpu/launch.hpp"

namespace rf {
namespace {

using kernels::Work;

static_assert(Submission::kMaxJobs * kernels::kBatchWorks <= UINT16_MAX, "see Batch::row_starts");

/// One rank's part in a launch.
class Part {
 public:
  explicit Part(const Submission& submission) : submission_(&submission) {}

  [[nodiscard]] GpuExecutor& executor() const {
    return static_cast<GpuExecutor&>(*submission_->executor);
  }
  [[nodiscard]] gpu::StreamRef stream() const { return jobs()[0]->stream; }
  [[nodiscard]] std::span<const Job* const> jobs() const { return submission_->jobs; }
  [[nodiscard]] uint64_t capture() const { return capture_; }
  [[nodiscard]] bool failed() const { return failed_; }

  /// Runs `body` on the rank's device, unless the rank has failed. What it throws fails the rank.
  template <class Body>
  void attempt(Body body) {
    if (failed()) return;
    try {
      const gpu::DeviceScope scope(executor().device());
      body();
    } catch (...) {
      give_up();
    }
  }

  /// Fails the rank with the exception being handled.
  void give_up() {
    failed_ = true;
    try {
      const gpu::DeviceScope scope(executor().device());
      if (open_) leave();
      for (const Job* job : jobs()) executor().poison(*job);
    } catch (...) {
      log(rfLogInfo, "rank {}: {}", executor().rank(), current_error().what());
    }
    submission_->on_error(current_error());
  }

  /// Returns how many of `works` it has filled: all, or none if the whole job is local.
  size_t open(std::span<Work> works) {
    capture_ = gpu::capture_id(stream());
    for (const Job* job : jobs()) {
      for (void* other : job->other_streams) executor().follow(stream(), other);
    }
    local_ = std::ranges::any_of(jobs()[0]->peer_queues,
                                 [&](const Transfers& peer_queue) { return is_local(peer_queue); });
    if (local_) executor().ordering().use_events();
    executor().ordering().before(stream(), capture_);
    open_ = true;
    if (local_) return submit_local_and_plan(*jobs()[0], works[0]);
    for (size_t i = 0; i < works.size(); ++i) {
      works[i] = executor().plan(*jobs()[i], capture_);
      if (works.size() > 1) executor().plan_fusion(*jobs()[i], capture_, works[i]);
    }
    return works.size();
  }

  /// A stage is alone in its submission.
  [[nodiscard]] bool is_stage() const { return jobs()[0]->stage != nullptr; }

  void launch_alone(std::span<const Work> works) const {
    if (is_stage()) return executor().launch_stage(*jobs()[0], works[0]);
    const Row row{&executor(), works};
    launch_ranks({&row, 1}, stream());
  }

  void join_colocated(std::span<const Work> works) {
    joined_ = true;
    executor().colocated()->submit(executor(), works, stream());
  }

  void close() const {
    if (joined_) executor().colocated()->await(executor().rank(), deadline());
    if (local_) executor().colocated()->local_send_recv().await(executor().rank(), deadline());
    leave();
  }

 private:
  /// Makes the jobs' streams wait for all that touches their buffers, after a failure too.
  void leave() const {
    if (joined_) executor().colocated()->leave(executor().rank(), stream());
    if (local_) executor().colocated()->local_send_recv().leave(executor().rank(), stream());
    executor().ordering().after(stream(), capture_);
    for (const Job* job : jobs()) {
      for (void* other : job->other_streams) executor().follow(other, stream());
    }
  }

  [[nodiscard]] Deadline deadline() const { return Deadline(executor().timeout_seconds()); }

  [[nodiscard]] bool is_local(const Transfers& peer_queue) const {
    const ColocatedRanks* colocated = executor().colocated();
    return colocated != nullptr && capture_ == 0 && !jobs()[0]->by_all_ranks &&
           peer_queue[0].peer != executor().rank() && colocated->has(peer_queue[0].peer);
  }

  size_t submit_local_and_plan(Job job, Work& work) const {
    std::erase_if(job.peer_queues, [&](const Transfers& peer_queue) {
      if (is_local(peer_queue))
        executor().colocated()->local_send_recv().submit(executor(), peer_queue, stream());
      return is_local(peer_queue);
    });
    if (job.peer_queues.empty()) return 0;
    work = executor().plan(job, capture_);
    return 1;
  }

  const Submission* submission_;
  uint64_t capture_ = 0;
  bool open_ = false;
  bool local_ = false;
  bool joined_ = false;
  bool failed_ = false;
};

struct Planned {
  Part part;
  std::vector<Work> works;
};

/// One kernel for several ranks, on the first one's stream.
void launch_together(std::span<Planned> ranks) try {
  const Part& lead = ranks[0].part;
  const gpu::DeviceScope scope(lead.executor().device());
  std::vector<Row> rows;
  for (const Planned& rank : ranks) {
    rank.part.executor().follow(lead.stream(), rank.part.stream());
    rows.push_back({&rank.part.executor(), rank.works});
  }
  launch_ranks(rows, lead.stream());
  for (const Planned& rank : ranks) rank.part.executor().follow(rank.part.stream(), lead.stream());
} catch (...) {
  for (Planned& rank : ranks) rank.part.give_up();
}

/// Ranks of different communicators, on one stream. Kernels are made for one node or for several,
/// so where there are both kinds, the second goes on a side stream.
void launch_on_one_stream(std::span<Planned> ranks) try {
  const Part& lead = ranks[0].part;
  const gpu::DeviceScope scope(lead.executor().device());
  if (ranks.size() == 1) return lead.launch_alone(ranks[0].works);
  std::vector<Row> near;
  std::vector<Row> far;
  uint32_t blocks = 1;
  for (const Planned& rank : ranks) {
    GpuExecutor& executor = rank.part.executor();
    (executor.spans_nodes() ? far : near).push_back({&executor, rank.works});
    blocks = std::max<uint32_t>(blocks, executor.blocks());
  }
  if (near.empty() || far.empty()) {
    return launch_communicators(near.empty() ? far : near, blocks, lead.stream());
  }
  const gpu::StreamRef side = lead.executor().side_stream();
  lead.executor().follow(side, lead.stream());
  launch_communicators(near, blocks / 2, lead.stream());
  launch_communicators(far, blocks / 2, side);
  lead.executor().follow(lead.stream(), side);
} catch (...) {
  for (Planned& rank : ranks) rank.part.give_up();
}

/// Launches colocated ranks, or hands their Works in if other threads drive the rest.
void launch_colocated(std::span<Planned> ranks) {
  const Part& lead = ranks[0].part;
  const ColocatedRanks& colocated = *lead.executor().colocated();
  const bool one_capture = std::ranges::all_of(
      ranks, [&](const Planned& rank) { return rank.part.capture() == lead.capture(); });
  // Only a collective is sure to be called by every rank, and only outside graphs can it be joined.
  const bool joins = ranks.size() < colocated.size() && one_capture && lead.capture() == 0 &&
                     lead.jobs()[0]->by_all_ranks;
  if (!joins && one_capture) return launch_together(ranks);
  for (Planned& rank : ranks) {
    rank.part.attempt(
        [&] { joins ? rank.part.join_colocated(rank.works) : rank.part.launch_alone(rank.works); });
  }
}

}  // namespace

void GpuExecutor::start(std::span<const Submission> submissions) {
  if (submissions.size() == 1 && colocated() == nullptr && submissions[0].jobs.size() == 1) {
    Part part(submissions[0]);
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
  for (const Submission& submission : submissions) {
    Planned rank{Part(submission), std::vector<Work>(submission.jobs.size())};
    rank.part.attempt([&] { rank.works.resize(rank.part.open(rank.works)); });
    if (!rank.part.failed()) planned.push_back(std::move(rank));
  }
  const auto colocated_of = [](const Planned& rank) { return rank.part.executor().colocated(); };
  for (Planned& rank : planned) {
    if (!rank.part.is_stage()) continue;
    rank.part.attempt([&] { rank.part.launch_alone(rank.works); });
    rank.works.clear();
  }
  const auto end = std::stable_partition(planned.begin(), planned.end(),
                                         [](const Planned& rank) { return !rank.works.empty(); });
  for (auto first = planned.begin(); first != end;) {
    auto last = first + 1;
    if (colocated_of(*first) == nullptr) {
      last = std::stable_partition(last, end, [&](const Planned& rank) {
        return colocated_of(rank) == nullptr && rank.part.stream() == first->part.stream() &&
               rank.part.executor().device() == first->part.executor().device();
      });
      launch_on_one_stream({first, last});
    } else {
      last = std::stable_partition(last, end, [&](const Planned& rank) {
        return colocated_of(rank) == colocated_of(*first);
      });
      launch_colocated({first, last});
    }
    first = last;
  }
  for (Planned& rank : planned) rank.part.attempt([&] { rank.part.close(); });
}

}  // namespace rf
