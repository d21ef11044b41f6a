#include "comm/communicator.hpp"

#include "base/log.hpp"
#include "bootstrap/process.hpp"
#include "comm/engine.hpp"

namespace rf {
namespace {

constexpr size_t kMaxOperators = 65536;
constexpr std::chrono::milliseconds kLongestTeardown{700};

/// Freeing a GPU's memory waits for all its kernels, the user's too, and this rank's may be queued
/// behind those. So it happens on a thread that the caller leaves behind if that takes long.
void tear_down_gpu_rank(std::unique_ptr<Engine> engine, int device, double timeout_seconds) {
  std::packaged_task<void()> task([rest = engine.get(), device, timeout_seconds] {
    const gpu::DeviceScope scope(device);
    const gpu::CaptureRelaxed relaxed;
    // If a kernel may yet run, its memory must stay.
    if (rest->drain(Deadline(timeout_seconds + 10))) delete rest;
  });
  (void)engine.release();  // NOLINT(bugprone-unused-return-value): the task has it
  const std::future<void> over = task.get_future();
  std::thread thread = start_thread(
      "rf-teardown", [shared = std::make_shared<decltype(task)>(std::move(task))] { (*shared)(); });
  if (over.wait_for(kLongestTeardown) == std::future_status::ready) {
    thread.join();
  } else {
    thread.detach();
  }
}

}  // namespace

Communicator::Communicator(Settings settings, int device, int rank)
    : settings_(std::move(settings)),
      device_(device),
      health_(std::make_shared<Health>(rank, settings_.dump_directory)) {}

Communicator::~Communicator() {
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
  try {
    const gpu::DeviceScope scope(device_);
    std::optional<gpu::CaptureRelaxed> relaxed;
    if (device_ != kHost) relaxed.emplace();
    const Deadline deadline(settings_.timeout_seconds, [this] {
      if (health_->failed()) throw health_->cause();
    });
    Introduction self;
    try {
      self = introduce(device_, health_->rank(), settings_);
    } catch (...) {
      self = excuse(unfit.emplace(current_error()), settings_);
    }
    if (auto mesh = meeting(self, deadline)) {
      health_->set_rank(mesh->rank());
      if (unfit) throw Error(*unfit);
      engine_ = std::make_unique<Engine>(std::move(mesh), device_, settings_, health_);
      made_.store(engine_.get(), std::memory_order_release);
    }
  } catch (...) {
    health_->fail(unfit.value_or(current_error()));
  }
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
  check();
  std::unique_lock lock(mutex_);
  if (finalized_)
    fail(rfInvalidUsage, "{}: the communicator is finalized", name(request.collective));
  const uint64_t number = request.is_transfer() ? 0 : ++calls_;
  try {
    const gpu::DeviceScope scope(device_);
    const Signature signature = signature_of(request, *engine_, operators_);
    health_->recorder().add({number, signature});
    body(signature);
  } catch (...) {
    lock.unlock();
    const Error error = current_error();
    const std::string which =
        number == 0 ? text("with rank {}", request.root) : text("#{}", number);
    const Error refusal(error.code(),
                        text("{} {}: {}", name(request.collective), which, error.what()));
    health_->fail(refusal);
    // A peer's failure may have come first, but this caller needs to hear of its own mistake.
    throw health_->cause().what() == std::string_view(refusal.what()) ? health_->report() : refusal;
  }
}

void Communicator::prepare(const Request& request, Job& job, std::vector<Job>& send_recvs) {
  admit(request, [&](const Signature& signature) {
    job.signature = signature;
    make_job(request, *engine_, operators_, job, send_recvs);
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

void Communicator::finalize() {
  Engine& made = engine();
  {
    const std::scoped_lock lock(mutex_);
    finalized_ = true;
  }
  const std::scoped_lock lock(running_);
  try {
    // Each call has its own deadline, and ends soon after a failure.
    const Deadline deadline(settings_.timeout_seconds + 1, [this] {
      if (state() != rfSuccess) throw health_->cause();
    });
    if (!made.drain(deadline)) {
      fail(rfTimeout, "this rank's calls were still in their streams after {:g} s",
           deadline.seconds());
    }
  } catch (...) {
    health_->fail(current_error());
  }
}

void Communicator::abort() { health_->fail({rfAborted, "the communicator was aborted"}); }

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
  info.deviceBytes = links.device_bytes() + made.executor().device_bytes();
  const std::scoped_lock lock(mutex_);
  info.calls = calls_;
  info.lastAlgorithm = last_algorithm_;
  return info;
}

}  // namespace rf
