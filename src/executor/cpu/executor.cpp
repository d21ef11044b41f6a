#include "executor/cpu/executor.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>

#include "base/wait_hook.hpp"
#include "executor/stage.hpp"

namespace rf {
namespace {

using namespace std::chrono_literals;

// Idle turns before a wait starts to yield its core, and before it starts to sleep.
constexpr uint32_t kSpins = 2000;
constexpr uint32_t kYields = 2000;
constexpr uint32_t kCrowdedYields = 32;
/// A call that has all its data may go on for that long after a failure.
constexpr auto kLastRun = 100ms;

CpuExecutor& executor_of(const Submission& submission) {
  return static_cast<CpuExecutor&>(*submission.executor);
}

}  // namespace

CpuExecutor::CpuExecutor(const ExecutorSetup& setup)
    : setup_(setup),
      gpu_peers_(std::ranges::any_of(setup.links.local_neighbours(), &Neighbour::on_gpu)),
      port_{setup.sizing.layout, own_windows_.data(),
            setup.links.network() != nullptr ? setup.links.network()->requests() : nullptr,
            &tickets_, &status_.stop},
      collectives_(setup, port_),
      send_recvs_(setup, port_) {}

void CpuExecutor::check_stream(const void* stream) const {
  if (stream != nullptr) {
    fail(rfInvalidArgument, "this rank runs on the CPU, so its stream must be null");
  }
}

void CpuExecutor::describe(rfDevComm& comm) {
  comm.failed = comm.reported = &violated_;
  comm.proxy.tickets = &tickets_.drawn;
}

void CpuExecutor::upload(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void CpuExecutor::start(std::span<const Submission> submissions) {
  for (const Submission& submission : submissions) {
    executor_of(submission).jobs_ = submission.jobs;
    executor_of(submission).begun_ = false;
    executor_of(submission).running_.store(true, std::memory_order_relaxed);
  }
  run(submissions);
  // Jobs that are over stay good whatever has happened since.
  for (const Submission& submission : submissions) {
    CpuExecutor& rank = executor_of(submission);
    if (rank.failed_) {
      submission.on_error(rank.error_.value_or(Error(rfInternalError, "the call was stopped")));
    }
    rank.running_.store(false, std::memory_order_release);  // pairs with `idle`
  }
}

void CpuExecutor::poison(const Job& job) {
  if (const uint64_t bytes = job.signature.poisoned_bytes(setup_.rank); bytes != 0) {
    std::memset(job.output.data(), nan_byte(job.signature.type()), bytes);
  }
  if (!job.stage) return;
  for (const auto& [buffer, byte] : job.stage->spoils) {
    std::fill_n(buffer.data(), buffer.size(), std::byte{byte});
  }
}

void CpuExecutor::run(std::span<const Submission> submissions) {
  const uint32_t spins = setup_.crowded ? 0 : kSpins;
  const uint32_t yields = spins + (setup_.crowded ? kCrowdedYields : kYields);
  // Only the first rank's doorbell is heard, and a GPU rings none.
  const auto nap = submissions.size() > 1 || gpu_peers_ ? 50us : 2000us;
  SharedDoorbell& doorbell = setup_.links.doorbell();

  for (uint32_t idle = 0;;) {
    if (idle >= yields) doorbell.arm();
    bool moved = false;
    bool finished = true;
    for (const Submission& submission : submissions) {
      // On a busy machine a single yield can take milliseconds.
      const Turn turn = executor_of(submission).take_turn(idle >= spins);
      moved |= turn == Turn::Moved;
      finished &= turn == Turn::Finished;
    }
    if (finished) return;
    if (moved) {
      idle = 0;
    } else if (idle >= yields) {
      for (const Submission& submission : submissions) {
        if (Network* network = executor_of(submission).setup_.links.network()) network->hand_over();
      }
      doorbell.sleep(nap);
      poll_wait_hook();
    } else if (idle++ >= spins) {
      ::sched_yield();
    } else {
      cpu::pause();
    }
  }
}

CpuExecutor::Turn CpuExecutor::take_turn(bool check_clock) {
  if (jobs_.empty()) return Turn::Finished;
  const Job& job = *jobs_[0];
  if (failed_) {
    if (begun_ && job.is_send_recv()) send_recvs_.quit();
    if (begun_ && !job.is_send_recv() && !job.stage && !collectives_.quit()) return Turn::Waiting;
    for (const Job* undone : std::exchange(jobs_, {})) poison(*undone);
    return Turn::Finished;
  }
  if (cpu::poll(&status_.stop) != 0 && must_stop())
    return end_with({Fault::Stopped, -1, 0, {}, {}});

  attempt_.reset();
  try {
    advance(job);
    if (Network* network = setup_.links.network()) serve(*network, job);
  } catch (...) {
    // Peers may be using this rank's buffers, so the call still has to be left in order.
    error_ = current_error();
    return end_with({Fault::Stopped, -1, 0, {}, {}});
  }
  if (attempt_.fault.fault != Fault::None) return end_with(attempt_.fault);

  if (attempt_.moved || attempt_.done) waiting_since_ = {};
  if (attempt_.done) {
    jobs_ = jobs_.subspan(1);
    begun_ = false;
    return jobs_.empty() ? Turn::Finished : Turn::Moved;
  }
  if (attempt_.moved) return Turn::Moved;
  if (check_clock) {
    if (const FaultReport late = overdue(); late.fault != Fault::None) return end_with(late);
  }
  return Turn::Waiting;
}

void CpuExecutor::advance(const Job& job) {
  const bool begins = !std::exchange(begun_, true);
  if (job.stage) {
    job.stage->advance(attempt_);
    if (violated_ != 0) attempt_.fault = fault(Fault::Stopped, -1);
    if (attempt_.done && job.stage->header_follows) collectives_.share_number();
  } else if (job.is_send_recv()) {
    if (begins) send_recvs_.begin(job);
    send_recvs_.advance(attempt_);
  } else {
    if (begins) collectives_.begin(job);
    collectives_.advance(attempt_);
  }
}

bool CpuExecutor::must_stop() {
  const Clock::time_point now = Clock::now();
  // It gets one more look, since its last data may have come just before the failure.
  if (stopped_at_ == Clock::time_point{} && begun_) {
    stopped_at_ = now;
    return false;
  }
  return !begun_ || !attempt_.moved || now - stopped_at_ > kLastRun;
}

/// A collective receives only when it has nothing else to do, since it is then at the step that can
/// use what arrives.
void CpuExecutor::serve(Network& network, const Job& job) {
  if (job.is_send_recv() || job.stage) {
    attempt_.moved |= network.progress(nullptr);
  } else if (attempt_.moved || attempt_.done || attempt_.fault.fault != Fault::None) {
    network.send();
  } else {
    attempt_.moved = network.progress(&collectives_);
  }
  if (attempt_.done && jobs_.size() == 1) network.leave();
}

FaultReport CpuExecutor::overdue() {
  const Clock::time_point now = Clock::now();
  if (waiting_since_ == Clock::time_point{}) waiting_since_ = now;
  const double waited_ms = std::chrono::duration<double, std::milli>(now - waiting_since_).count();
  if (waited_ms > Status::kStallMs) {
    if (!attempt_.awaited.empty()) {
      const FaultReport stalled = fault(Fault::None, attempt_.awaited[0]);
      status_.record_stalled(stalled.call, stalled.mine);
    }
    for (const int peer : attempt_.awaited) status_.record_stall(waited_ms, peer);
  }
  // A wait for data lasts a little longer than one for a header, whose peer is the likelier
  // culprit.
  const double limit_ms =
      setup_.timeout_seconds * 1e3 + (attempt_.for_header ? 0 : 2 * Status::kStallMs);
  if (waited_ms <= limit_ms || attempt_.awaited.empty()) return {};
  return fault(Fault::Timeout, attempt_.awaited[0]);
}

FaultReport CpuExecutor::fault(Fault kind, int peer) const {
  if (jobs_[0]->stage) return {kind, peer, 0, jobs_[0]->signature, {}};
  return jobs_[0]->is_send_recv() ? send_recvs_.fault(kind, peer) : collectives_.fault(kind, peer);
}

CpuExecutor::Turn CpuExecutor::end_with(const FaultReport& fault) {
  failed_ = true;
  status_.report = fault;
  cpu::store_relaxed(&status_.reported, 1U);  // pairs with the watchdog's acquire
  return Turn::Moved;
}

}  // namespace rf
