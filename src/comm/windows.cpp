#include "comm/windows.hpp"

#include <algorithm>

namespace rf {
namespace {

using Kind = WindowMessage::Kind;

uintptr_t next_handle() {
  static std::atomic<uintptr_t> last{0};
  return ++last;
}

}  // namespace

Windows::Windows(Mesh& mesh, const Links& links, Executor& executor, Health& health, int device,
                 Sharing sharing, bool one_gpu, double timeout_seconds)
    : mesh_(mesh),
      links_(links),
      network_(links.network()),
      executor_(executor),
      health_(health),
      device_(device),
      sharing_(sharing),
      one_gpu_(one_gpu),
      timeout_seconds_(timeout_seconds),
      mapper_(mesh, links, executor, health, device,
              [this](int peer, const WindowMessage& answer) { hear_answer(peer, answer); }) {
  if (sharing_ != Sharing::Windows && network_ == nullptr) return;
  for (uint32_t window = 0; window < kMaxWindows; ++window) free_names_.push_back({window, 0});
  if (sharing_ != Sharing::Windows) return;
  mesh_.on_message(Topic::Window, [this](Message message) { mapper_.request(std::move(message)); });
}

Windows::~Windows() { mesh_.on_message(Topic::Window, {}); }

uintptr_t Windows::add_registration(const CheckedSpan& buffer) {
  const PointerInfo& allocation = buffer.allocation();
  Lock lock(mutex_);
  if (registrations_.size() == kMaxRegistrations) {
    fail(rfInvalidUsage, "{} buffers are registered, which is the limit", kMaxRegistrations);
  }
  // On the host only rfMemAlloc's memory can be a window, and that is already: nothing would tell
  // that other memory had been freed, while an adapter went on using its old pages.
  const bool opened = device_ != kHost && allocation.id != 0 && open(allocation, -1);
  const uintptr_t handle = next_handle();
  registrations_.emplace(buffer.data(), Registration{handle, buffer.size(), allocation.id,
                                                     opened ? allocation.base : nullptr});
  handles_[handle] = buffer.data();
  longest_registration_ = std::max(longest_registration_, buffer.size());
  any_registered_ = true;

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
    open({.kind = device_ == kHost ? rfMemoryPageable : rfMemoryDevice,
          .device = device_,
          .base = allocation->data,
          .bytes = allocation->bytes,
          .id = allocation->id,
          .exportable = true},
         allocation->host_memory.fd().get());
  }
}

void Windows::withdraw(const Allocation& allocation) {
  Lock lock(mutex_);
  close(allocation.data, allocation.id, true, lock);
}

bool Windows::open(const PointerInfo& allocation, int fd) {
  if (health_.failed() || allocation.bytes >> locator::kOffsetBits != 0) return false;
  if (const auto found = shared_.find(allocation.base); found != shared_.end()) {
    // Otherwise the address was freed while registered, and its old window is still open.
    const bool same = found->second.allocation_id == allocation.id;
    if (same) ++found->second.users;
    return same;
  }
  if (free_names_.empty()) return false;
  const gpu::DeviceScope scope(device_);
  std::optional<gpu::CaptureRelaxed> relaxed;
  if (device_ != kHost) relaxed.emplace();

  const Name name{free_names_.front().window, free_names_.front().generation + 1};
  const bool ordinary = allocation.exportable && allocation.device == device_;
  Shared shared{allocation.id, allocation.bytes, name, 1, false, false, {}};
  shared.for_network =
      network_ != nullptr && (ordinary || allocation.kind == rfMemoryPinned) &&
      network_->expose(locator::in_window(name.generation, name.window, 0),
                       {allocation.base, allocation.bytes}, allocation.kind == rfMemoryDevice);
  shared.for_node = sharing_ == Sharing::Windows && ordinary && tell_node(allocation, name, fd);
  if (!shared.for_network && !shared.for_node) return false;
  if (shared.for_node) {
    for (const Neighbour& peer : links_.local_neighbours()) shared.unanswered.insert(peer.rank);
  }
  free_names_.pop_front();
  if (shared.for_network)
    executor_.set_own_window(name.window, window_state(name.generation, false));
  shared_[allocation.base] = std::move(shared);
  any_shared_ = true;
  return true;
}

bool Windows::tell_node(const PointerInfo& allocation, const Name& name, int fd) {
  WindowMessage body{Kind::Share, name.window, name.generation,
                     reinterpret_cast<uintptr_t>(allocation.base), allocation.bytes};
  if (device_ != kHost) {
    const auto handle = gpu::export_memory(allocation.base);
    if (!handle) {
      if (!std::exchange(warned_of_ipc_, true)) {
        health_.warn(
            text("a buffer cannot be shared between processes, so calls on it aren't zero-copy; {}",
                 gpu::ipc_advice()));
      }
      return false;
    }
    body.handle = *handle;
  }
  tell_peers(body, fd);
  return true;
}

void Windows::close(std::byte* base, uint64_t allocation_id, bool whatever_uses_it, Lock& lock) {
  const auto found = shared_.find(base);
  if (found == shared_.end() || found->second.allocation_id != allocation_id) return;
  if (--found->second.users != 0 && !whatever_uses_it) return;
  const Shared shared = std::move(found->second);
  const Name& name = shared.name;
  shared_.erase(found);
  any_shared_ = !shared_.empty();

  // Calls that name it and haven't begun now go through slots, and the rest are waited for.
  executor_.set_own_window(name.window, 0);
  lock.unlock();
  const bool quiet = await_calls();
  lock.lock();
  if (shared.for_network) {
    if (!quiet) {
      health_.fail(
          {rfTimeout, text("a buffer was withdrawn while calls that may use it had not ended "
                           "within {} s",
                           timeout_seconds_)});
      network_->halt();
    }
    network_->withdraw(name.window);
  }
  // After a failure a peer may be in the middle of a call that this rank has left, so its mapping
  // stays until it destroys its communicator.
  if (!quiet || health_.failed() ||
      __atomic_load_n(&executor_.status().reported, __ATOMIC_RELAXED) != 0) {
    return;
  }
  free_name(name);
  if (shared.for_node) tell_peers({Kind::Withdraw, name.window, name.generation}, -1);
}

// A graph may name a generation for ever, so none comes twice.
void Windows::free_name(const Name& name) {
  if (name.generation != kLastGeneration) free_names_.push_back(name);
}

Windows::Name Windows::take_name() {
  const std::scoped_lock lock(mutex_);
  if (free_names_.empty()) {
    fail(rfInvalidUsage, "the network has {} of this rank's buffers, which is the limit",
         kMaxWindows);
  }
  const Name last = free_names_.front();
  free_names_.pop_front();
  return {last.window, last.generation + 1};
}

void Windows::give_back(const Name& name) {
  const std::scoped_lock lock(mutex_);
  free_name(name);
}

bool Windows::await_calls() const try {
  return executor_.quiesce(Deadline(timeout_seconds_, [this] {
    // A held call ends only at the abort, before which frameworks deregister their buffers.
    if (health_.failed() && __atomic_load_n(&executor_.status().hold, __ATOMIC_RELAXED) != 0) {
      throw health_.cause();
    }
  }));
} catch (const Error&) {
  if (!health_.failed()) throw;
  return false;
}

void Windows::tell_peers(const WindowMessage& body, int fd) {
  for (const Neighbour& peer : links_.local_neighbours()) {
    mesh_.send(peer.rank, Topic::Window, Writer().put(body).take(), peer.same_process ? -1 : fd);
  }
}

void Windows::hear_answer(int peer, const WindowMessage& answer) {
  const std::scoped_lock lock(mutex_);
  const auto found = shared_.find(reinterpret_cast<std::byte*>(answer.address));
  if (found == shared_.end()) return;
  Shared& shared = found->second;
  const Name& name = shared.name;
  if (name.window != answer.window || name.generation != answer.generation ||
      shared.unanswered.erase(peer) == 0) {
    return;
  }
  if (answer.kind != Kind::Done) {
    shared.unanswered.clear();
  } else if (shared.unanswered.empty()) {
    executor_.set_own_window(name.window, window_state(name.generation, true));
  }
}

bool Windows::pending() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(shared_,
                             [](const auto& entry) { return !entry.second.unanswered.empty(); });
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

uint64_t Windows::in_window(const CheckedSpan& buffer, bool Shared::* use) const {
  const PointerInfo& allocation = buffer.allocation();
  const auto found = shared_.find(allocation.base);
  if (found == shared_.end()) return locator::kStaged;
  const Shared& shared = found->second;
  // It wraps where the device sees pinned memory at another address than the host does.
  const auto offset = static_cast<size_t>(buffer.data() - allocation.base);
  const bool usable = shared.*use && shared.allocation_id == allocation.id &&
                      offset < shared.bytes && buffer.size() <= shared.bytes - offset;
  return usable ? locator::in_window(shared.name.generation, shared.name.window, offset)
                : locator::kStaged;
}

uint64_t Windows::locate(const CheckedSpan& buffer) const {
  if (buffer.size() == 0) return locator::kUnused;
  if (sharing_ != Sharing::Addresses) return in_window(buffer, &Shared::for_node);
  const PointerInfo& allocation = buffer.allocation();
  const bool reachable =
      device_ == kHost || one_gpu_ || (allocation.exportable && allocation.device == device_);
  return reachable ? locator::at_address(reinterpret_cast<uintptr_t>(buffer.data()))
                   : locator::kStaged;
}

void Windows::offer(Job& job) const {
  Lock lock(mutex_, std::defer_lock);
  if (sharing_ != Sharing::Addresses) {
    if (sharing_ == Sharing::None || !any_shared_.load(std::memory_order_relaxed)) return;
    lock.lock();
  }
  const std::array locators{locate(job.input), locate(job.output)};
  if (locators[0] != locator::kStaged && locators[1] != locator::kStaged) job.locators = locators;
}

uint64_t Windows::find_exposed(const CheckedSpan& buffer) const {
  if (buffer.size() == 0) return locator::kStaged;
  if (any_shared_.load(std::memory_order_relaxed)) {
    const std::scoped_lock lock(mutex_);
    const uint64_t where = in_window(buffer, &Shared::for_network);
    if (where != locator::kStaged) return where;
  }
  return device_ == kHost && network_->sends_from_addresses()
             ? locator::at_address(reinterpret_cast<uintptr_t>(buffer.data()))
             : locator::kStaged;
}

}  // namespace rf
