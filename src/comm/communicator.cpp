#include "comm/communicator.hpp"

#include "base/log.hpp"
#include "bootstrap/detached.hpp"
#include "comm/engine.hpp"

namespace rf {
namespace {

constexpr size_t kMaxOperators = 65536;
constexpr std::chrono::milliseconds kLongestTeardown{500};
/// For the data of an aborted rank's finished calls to leave.
constexpr double kLongestFlushSeconds = 0.2;

/// Freeing a GPU's memory waits for all its kernels, the user's too, and this rank's may be queued
/// behind those. So it happens on a thread that the caller leaves behind if that takes long.
void tear_down_gpu_rank(std::unique_ptr<Engine> engine, int device, double timeout_seconds) {
  std::packaged_task<void()> task([rest = engine.get(), device, timeout_seconds] {
    const gpu::DeviceScope scope(device);
    const gpu::CaptureRelaxed relaxed;
    rest->symmetric().close();
    // If a kernel may yet run, its memory must stay.
    if (rest->drain(Deadline(timeout_seconds + 10, check_not_exiting))) delete rest;
  });
  (void)engine.release();  // NOLINT(bugprone-unused-return-value): the task has it
  const std::future<void> over = task.get_future();
  start_detached("rf-teardown",
                 [shared = std::make_shared<decltype(task)>(std::move(task))] { (*shared)(); });
  over.wait_for(kLongestTeardown);
}

}  // namespace

Communicator::Communicator(Settings settings, int device, int rank)
    : settings_(std::move(settings)),
      device_(device),
      health_(std::make_shared<Health>(rank, settings_)),
      hold_(std::make_shared<Hold>(settings_.timeout_seconds)) {}

Communicator::~Communicator() {
  hold_->end();
  if (!engine_ || device_ == kHost) return;
  try {
    if (health_->failed()) {
      tear_down_gpu_rank(std::move(engine_), device_, settings_.timeout_seconds);
    } else {
      const gpu::DeviceScope scope(device_);
      const gpu::CaptureRelaxed relaxed;
      engine_.reset();
    }
  } catch (...) {
    log(rfLogInfo, "rank {}: {}", health_->rank(), current_error().what());
  }
}

void Communicator::create(const Meeting& meeting) noexcept {
  std::optional<Error> unfit;
  Met met;
  try {
    const gpu::DeviceScope scope(device_);
    std::optional<gpu::CaptureRelaxed> relaxed;
    if (device_ != kHost) relaxed.emplace();
    const Deadline deadline(settings_.timeout_seconds, [this] {
      check_not_exiting();
      if (health_->failed()) throw health_->cause();
    });
    Introduction self;
    try {
      self = introduce(device_, health_->rank(), settings_);
    } catch (...) {
      self = excuse(unfit.emplace(current_error()), settings_);
    }
    met = meeting.meet(self, deadline);
    if (met.mesh) {
      if (unfit) health_->fail(*unfit);
      engine_ = std::make_unique<Engine>(std::move(met.mesh), device_, settings_, health_, hold_);
      made_.store(engine_.get(), std::memory_order_release);
    }
  } catch (...) {
    health_->fail(unfit.value_or(current_error()));
  }
  health_->end_creation(met.former);
  if (!engine_ && health_->failed() && meeting.on_failure) meeting.on_failure(health_->cause());
  const std::scoped_lock lock(mutex_);
  creating_ = false;
  creation_over_.notify_all();
}

void Communicator::await_creation() const {
  std::unique_lock lock(mutex_);
  creation_over_.wait(lock, [&] { return !creating_; });
  if (!engine_ && health_->failed()) throw health_->cause();
}

Engine& Communicator::engine() const {
  if (engine_if_made() == nullptr) await_creation();
  return *engine_;
}

rfResult_t Communicator::state() const {
  if (const Engine* engine = engine_if_made()) {
    engine->watchdog().collect();
    return health_->code();
  }
  const std::scoped_lock lock(mutex_);
  return creating_ ? rfInProgress : health_->code();
}

rfResult_t Communicator::poll() const {
  const rfResult_t result = state();
  if (result != rfInProgress) hold_->note_poll(result != rfSuccess);
  return result;
}

void Communicator::check() const {
  engine().watchdog().collect();
  if (health_->failed()) throw health_->report();
}

void Communicator::fail_with_current() const {
  health_->fail(current_error());
  throw health_->report();
}

template <class Body>
void Communicator::admit(const Request& request, Body body) {
  hold_->note_call();
  try {
    check();
  } catch (const Error&) {
    discard(request);
    throw;
  }
  std::unique_lock lock(mutex_);
  if (finalized_ || suspended_) {
    fail(rfInvalidUsage, "{}: the communicator is {}", name(request.collective),
         finalized_ ? "finalized" : "suspended");
  }
  const uint64_t number = request.is_numbered() ? ++calls_ : 0;
  try {
    const gpu::DeviceScope scope(device_);
    const Signature signature = signature_of(request, *engine_, operators_);
    if (!request.send_half) health_->recorder().add({number, signature});
    body(signature);
  } catch (...) {
    lock.unlock();
    const Error error = current_error();
    std::string which = number != 0 ? text(" #{}", number) : "";
    if (request.is_transfer()) which = text(" with rank {}", request.root);
    const Error refusal(error.code(),
                        text("{}{}: {}", name(request.collective), which, error.what()));
    health_->fail(refusal);
    // A peer's failure may have come first, but this caller needs to hear of its own mistake.
    throw health_->cause().what() == std::string_view(refusal.what()) ? health_->report() : refusal;
  }
}

/// In place, a reduction that never ran would leave this rank's own values, which look like a sum.
void Communicator::discard(const Request& request) try {
  const bool has_results =
      request.composite != nullptr ? request.is_numbered() : reduces(request.collective);
  if (engine_if_made() == nullptr || !has_results) return;
  const std::scoped_lock lock(mutex_);
  const gpu::DeviceScope scope(device_);
  Job job;
  std::vector<Job> parts;
  job.signature = signature_of(request, *engine_, operators_);
  make_job(request, *engine_, operators_, job, parts);
  engine_->executor().poison(job);
  if (!parts.empty()) engine_->executor().poison(parts.back());
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refused buffer is never touched
}

void Communicator::prepare(const Request& request, Job& job, std::vector<Job>& parts) {
  admit(request, [&](const Signature& signature) {
    job.signature = signature;
    make_job(request, *engine_, operators_, job, parts);
    last_algorithm_ = job.shape.algorithm;
  });
}

Transfer Communicator::prepare_transfer(const Request& request) {
  Transfer transfer;
  admit(request, [&](const Signature& signature) {
    transfer = make_transfer(request, signature, *engine_);
  });
  return transfer;
}

void Communicator::take_back(uint64_t collectives, uint64_t transfers) {
  const std::scoped_lock lock(mutex_);
  calls_ -= collectives;
  health_->recorder().take_back(collectives + transfers, calls_);
}

rfRedOp_t Communicator::add_operator(const PreMulSum& scalar) {
  // Numbered across communicators, so that another's operator is refused.
  static std::atomic<uint32_t> made{0};
  const std::scoped_lock lock(mutex_);
  if (operators_.size() == kMaxOperators) {
    fail(rfInvalidUsage, "{} operators exist, which is the limit; destroy some", kMaxOperators);
  }
  for (;;) {
    const auto op = static_cast<rfRedOp_t>(1024 + made++ % (1U << 30));
    if (operators_.emplace(op, scalar).second) return op;
  }
}

void Communicator::remove_operator(rfRedOp_t op) {
  const std::scoped_lock lock(mutex_);
  if (operators_.erase(op) == 0) {
    fail(rfInvalidArgument, "op is {}, which this communicator didn't make", static_cast<int>(op));
  }
}

void Communicator::await_calls() {
  const std::scoped_lock lock(running_);
  // Each call has its own deadline, and ends soon after a failure.
  const Deadline deadline(settings_.timeout_seconds + 1, [this] {
    if (state() != rfSuccess) throw health_->cause();
  });
  if (!engine().drain(deadline)) {
    fail(rfTimeout, "this rank's calls were still in their streams after {:g} s",
         deadline.seconds());
  }
}

void Communicator::finalize() {
  await_creation();
  {
    const std::scoped_lock lock(mutex_);
    finalized_ = true;
  }
  if (health_->dormant()) return;
  try {
    await_calls();
  } catch (...) {
    health_->fail(current_error());
  }
}

/// Whether every call of this rank is over, and peers have what they need of them.
bool Communicator::finish_calls() const try {
  Engine* made = engine_if_made();
  if (made == nullptr || !made->executor().idle()) return false;
  made->watchdog().collect();
  Network* network = made->links().network();
  if (network != nullptr && !health_->failed()) network->drain(Deadline(kLongestFlushSeconds));
  return true;
} catch (const Error&) {
  return false;
}

void Communicator::abort() {
  aborted_ = true;
  const Error error(rfAborted, "the communicator was aborted");
  // A peer may still be in a call that this rank has finished.
  const bool harmless = health_->failed() || finish_calls();
  harmless ? health_->withdraw(error) : health_->fail(error);
  hold_->end();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Communicator> child = abortable_.lock();
  lock.unlock();
  if (child) child->health().fail(error);
}

void Communicator::check_not_aborted() const {
  if (aborted_) fail(rfAborted, "the communicator was aborted");
}

void Communicator::pass_abort_to(const std::shared_ptr<Communicator>& child) {
  const std::scoped_lock lock(mutex_);
  abortable_ = child;
}

void Communicator::revoke(const char* why) {
  Engine& made = engine();
  revoked_ = true;
  if (state() == rfSuccess) (void)finish_calls();
  health_->withdraw({rfInvalidUsage, why});
  hold_->release();
  const Hold::Recovery recovery;
  const std::scoped_lock lock(running_);
  const Deadline deadline(settings_.timeout_seconds, [this] { check_not_aborted(); });
  if (!made.executor().quiesce(deadline)) {
    fail(rfTimeout, "this rank's calls were still in their streams after {:g} s",
         deadline.seconds());
  }
}

void Communicator::set_failure_mode(int flags) {
  if ((flags & ~(RF_FAILURE_PRINT | RF_FAILURE_HOLD | RF_FAILURE_HOLD_IF_WATCHED)) != 0) {
    fail(rfInvalidArgument,
         "flags is {}; use 0, RF_FAILURE_PRINT, RF_FAILURE_HOLD or RF_FAILURE_HOLD_IF_WATCHED",
         flags);
  }
  failure_mode_ = flags;
  health_->set_printing((flags & RF_FAILURE_PRINT) != 0);
  hold_->set((flags & RF_FAILURE_HOLD) != 0              ? Hold::When::Always
             : (flags & RF_FAILURE_HOLD_IF_WATCHED) != 0 ? Hold::When::Watched
                                                         : Hold::When::Never);
}

void Communicator::offer_id(const rfUniqueId& id) {
  const std::scoped_lock lock(mutex_);
  offered_id_ = id;
}

std::optional<rfUniqueId> Communicator::take_offered_id() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(offered_id_, std::nullopt);
}

std::shared_future<void> Communicator::queue_for_mesh(std::shared_future<void> mine) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(last_use_of_mesh_, std::move(mine));
}

rfCommInfo_t Communicator::info() const {
  const Engine& made = engine();
  const Links& links = made.links();
  rfCommInfo_t info{};
  info.size = sizeof info;
  info.backend = device_ == kHost ? rfBackendHost : rfBackendGpu;
  info.device = device_;
  info.rank = made.mesh().rank();
  info.ranks = made.placement().ranks;
  info.nodes = static_cast<int>(made.placement().nodes.size());
  info.peerLinks = links.count(Medium::PeerMapping);
  info.hostLinks = links.count(Medium::HostMemory);
  info.networkLinks = links.count(Medium::Network);
  info.blocks = made.executor().blocks();
  info.deviceBytes = links.device_bytes() + made.executor().device_bytes() +
                     made.tables().device_bytes() + made.scratch().device_bytes();
  info.suspendableBytes = links.inbox_bytes();
  info.suspended = suspended_ ? 1 : 0;
  info.revoked = revoked_ ? 1 : 0;
  info.id = made.mesh().id();
  if (device_ != kHost) gpu::device_info(device_).arch.copy(info.target, sizeof info.target - 1);
  info.creations = static_cast<int>(creation_token_.use_count()) - 1;
  info.callFailed = made.watchdog().call_failed() ? 1 : 0;
  const std::scoped_lock lock(mutex_);
  info.calls = calls_;
  info.lastAlgorithm = last_algorithm_;
  return info;
}

}  // namespace rf
