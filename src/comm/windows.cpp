#include "comm/windows.hpp"

#include <algorithm>
#include <numeric>

namespace rf {
namespace {

using namespace std::chrono_literals;
using Kind = WindowMessage::Kind;

// A peer that is stopped, or whose runtime is busy, must not hold this rank up for long.
constexpr auto kLongestToShare = 2s;
constexpr auto kLongestToWithdraw = 200ms;

uintptr_t next_handle() {
  static std::atomic<uintptr_t> last{0};
  return ++last;
}

}  // namespace

Windows::Windows(Mesh& mesh, const Links& links, Executor& executor, Health& health, int device,
                 Sharing sharing, bool one_gpu, double timeout_seconds)
    : mesh_(mesh),
      links_(links),
      executor_(executor),
      health_(health),
      device_(device),
      sharing_(sharing),
      one_gpu_(one_gpu),
      timeout_seconds_(timeout_seconds),
      mapper_(mesh, links, executor, device) {
  if (sharing_ != Sharing::Windows) return;
  free_windows_.resize(kMaxWindows);
  std::iota(free_windows_.rbegin(), free_windows_.rend(), 0);
  mesh_.on_message(Topic::Window, [this](Message message) { hear(std::move(message)); });
}

Windows::~Windows() { mesh_.on_message(Topic::Window, {}); }

uintptr_t Windows::add_registration(const CheckedSpan& buffer) {
  const PointerInfo& allocation = buffer.allocation();
  Lock lock(mutex_);
  if (registrations_.size() == kMaxRegistrations) {
    fail(rfInvalidUsage, "{} buffers are registered, which is the limit", kMaxRegistrations);
  }
  // On the host only rfMemAlloc's memory can be shared, and that is already.
  const bool opened = device_ != kHost && allocation.exportable && allocation.device == device_ &&
                      allocation.id != 0 &&
                      open(allocation.base, allocation.bytes, allocation.id, -1);
  const uintptr_t handle = next_handle();
  registrations_.emplace(buffer.data(), Registration{handle, buffer.size(), allocation.id,
                                                     opened ? allocation.base : nullptr});
  handles_[handle] = buffer.data();
  longest_registration_ = std::max(longest_registration_, buffer.size());
  any_registered_ = true;
  await_answers(lock, kLongestToShare);
  return handle;
}

void Windows::remove_registration(uintptr_t handle) {
  Lock lock(mutex_);
  const auto start = handles_.extract(handle);
  if (!start) fail(rfInvalidHandle, "the handle is not a registration of this communicator");
  auto found = registrations_.lower_bound(start.mapped());
  while (found->second.handle != handle) ++found;
  const Registration registration = found->second;
  registrations_.erase(found);
  any_registered_ = !registrations_.empty();
  close(registration.shared_base, registration.allocation_id, false, lock);
}

void Windows::share(std::span<const AllocationPtr> allocations) {
  Lock lock(mutex_);
  for (const AllocationPtr& allocation : allocations) {
    if (allocation->device != device_) continue;
    open(allocation->data, allocation->bytes, allocation->id, allocation->host_memory.fd().get());
  }
  await_answers(lock, kLongestToShare);
}

void Windows::withdraw(const Allocation& allocation) {
  Lock lock(mutex_);
  close(allocation.data, allocation.id, true, lock);
}

bool Windows::open(std::byte* base, size_t bytes, uint64_t allocation_id, int fd) {
  if (sharing_ != Sharing::Windows || health_.failed()) return false;
  if (const auto found = shared_.find(base); found != shared_.end()) {
    // Otherwise the address was freed while registered, and its old window is still open.
    const bool same = found->second.allocation_id == allocation_id;
    if (same) ++found->second.users;
    return same;
  }
  if (free_windows_.empty()) return false;
  WindowMessage body{Kind::Share, free_windows_.back(), ++last_serial_,
                     reinterpret_cast<uintptr_t>(base), bytes};
  if (device_ != kHost) {
    const gpu::DeviceScope scope(device_);
    const gpu::CaptureRelaxed relaxed;
    const auto handle = gpu::export_memory(base);
    if (!handle) return false;
    body.handle = *handle;
  }
  free_windows_.pop_back();
  shared_[base] = {allocation_id, bytes, body.window, body.serial, 1, links_.neighbours().size()};
  any_shared_ = true;
  tell_peers(body, fd);
  return true;
}

void Windows::close(std::byte* base, uint64_t allocation_id, bool whatever_uses_it, Lock& lock) {
  const auto found = shared_.find(base);
  if (found == shared_.end() || found->second.allocation_id != allocation_id) return;
  if (--found->second.users != 0 && !whatever_uses_it) return;
  const uint32_t window = found->second.window;
  shared_.erase(found);
  any_shared_ = !shared_.empty();

  // Calls that name it and haven't begun now go through slots, and the rest are waited for. After a
  // failure a peer may even be in the middle of one that this rank has left, so its mapping stays
  // until it destroys its communicator.
  executor_.set_window_epoch(++epoch_);
  lock.unlock();
  const bool quiet = executor_.quiesce(Deadline(timeout_seconds_));
  lock.lock();
  if (!quiet || health_.failed() ||
      __atomic_load_n(&executor_.status().reported, __ATOMIC_RELAXED) != 0) {
    return;
  }
  free_windows_.push_back(window);
  tell_peers({Kind::Withdraw, window, ++last_serial_}, -1);
  await_answers(lock, kLongestToWithdraw);
}

void Windows::tell_peers(const WindowMessage& body, int fd) {
  for (const Neighbour& peer : links_.neighbours()) {
    unanswered_[body.serial].insert(peer.rank);
    mesh_.send(peer.rank, Topic::Window, Writer().put(body).take(), peer.same_process ? -1 : fd);
  }
}

void Windows::await_answers(Lock& lock, Clock::duration longest) {
  const Clock::time_point deadline = Clock::now() + longest;
  const auto settled = [&] {
    for (const Health::Departure& departure : health_.departures()) {
      for (auto& [serial, peers] : unanswered_) peers.erase(departure.loss.peer);
    }
    std::erase_if(unanswered_, [](const auto& entry) { return entry.second.empty(); });
    return unanswered_.empty() || health_.failed() || Clock::now() > deadline;
  };
  while (!settled()) answered_.wait_for(lock, 5ms);
}

void Windows::hear(Message message) {
  const auto body = Reader(message.body).get<WindowMessage>();
  if (body.kind == Kind::Share || body.kind == Kind::Withdraw) {
    mapper_.request(std::move(message));
    return;
  }
  const std::scoped_lock lock(mutex_);
  const auto asked = unanswered_.find(body.serial);
  if (asked == unanswered_.end() || asked->second.erase(message.from) == 0) return;
  const auto found = shared_.find(reinterpret_cast<std::byte*>(body.address));
  if (found != shared_.end() && found->second.serial == body.serial) {
    --found->second.unanswered;
    found->second.refused |= body.kind != Kind::Done;
  }
  answered_.notify_all();
}

void Windows::check_registered(const char* argument, const CheckedSpan& buffer) const {
  if (buffer.size() == 0) return;
  const std::scoped_lock lock(mutex_);
  size_t most = 0;
  for (auto at = registrations_.upper_bound(buffer.data()); at != registrations_.begin();) {
    const auto& [start, registration] = *--at;
    const auto offset = static_cast<size_t>(buffer.data() - start);
    if (offset >= longest_registration_) break;
    if (offset >= registration.bytes || registration.allocation_id != buffer.allocation().id)
      continue;
    most = std::max(most, registration.bytes - offset);
    if (most >= buffer.size()) return;
  }
  if (most != 0) {
    fail(rfInvalidBuffer,
         "{} needs {} bytes, but the registered buffer that holds it ends after {}", argument,
         buffer.size(), most);
  }
}

uint64_t Windows::locate(const CheckedSpan& buffer) const {
  if (buffer.size() == 0) return locator::kUnused;
  const PointerInfo& allocation = buffer.allocation();
  if (sharing_ == Sharing::Addresses) {
    const bool reachable =
        device_ == kHost || one_gpu_ || (allocation.exportable && allocation.device == device_);
    return reachable ? locator::at_address(reinterpret_cast<uintptr_t>(buffer.data()))
                     : locator::kStaged;
  }
  const auto found = shared_.find(allocation.base);
  if (found == shared_.end()) return locator::kStaged;
  const Shared& shared = found->second;
  const auto offset = static_cast<size_t>(buffer.data() - allocation.base);
  const bool usable = shared.allocation_id == allocation.id && shared.unanswered == 0 &&
                      !shared.refused && offset + buffer.size() <= shared.bytes;
  return usable ? locator::in_window(shared.window, offset) : locator::kStaged;
}

void Windows::offer(Job& job) const {
  Lock lock(mutex_, std::defer_lock);
  if (sharing_ != Sharing::Addresses) {
    if (!any_shared_.load(std::memory_order_relaxed)) return;
    lock.lock();
    job.window_epoch = epoch_;
  }
  const std::array locators{locate(job.input), locate(job.output)};
  if (locators[0] != locator::kStaged && locators[1] != locator::kStaged) job.locators = locators;
}

}  // namespace rf
