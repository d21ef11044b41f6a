#include "api/handles.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "bootstrap/process.hpp"

namespace rf {
namespace {

struct alignas(64) Entry {
  std::mutex mutex;
  uintptr_t handle = 0;
  uint64_t forks = 0;
  std::shared_ptr<Communicator>* comm = nullptr;  // a pointer, so that exit destroys nothing
};

// Each entry has its own lock, so threads that drive different ranks share no cache line.
constinit std::array<Entry, kMaxCommunicators> entries;

std::mutex places_mutex;
size_t places_used = 0;
uintptr_t last_serial = 0;

/// The threads that held these locks at a fork don't exist in the child.
void unlock_in_child() {
  std::construct_at(&places_mutex);
  for (Entry& entry : std::span(entries).first(std::min(places_used + 1, kMaxCommunicators))) {
    std::construct_at(&entry.mutex);
  }
}
[[maybe_unused]] const int kForkHandler = ::pthread_atfork(nullptr, nullptr, unlock_in_child);

/// Returns with the entry's lock held.
Entry& locked_entry(rfComm_t handle, std::unique_lock<std::mutex>& lock) {
  if (handle == nullptr) fail(rfInvalidHandle, "the communicator is null");
  const auto value = reinterpret_cast<uintptr_t>(handle);
  Entry& entry = entries[value % kMaxCommunicators];
  lock = std::unique_lock(entry.mutex);
  if (entry.handle != value)
    fail(rfInvalidHandle, "the communicator is destroyed, or was never made");
  if (entry.forks != fork_generation()) {
    fail(rfInvalidHandle, "the communicator belongs to the process that this one was forked from");
  }
  return entry;
}

}  // namespace

rfComm_t add_communicator(std::shared_ptr<Communicator> comm) {
  const std::scoped_lock places(places_mutex);
  for (size_t place = 0; place < kMaxCommunicators; ++place) {
    Entry& entry = entries[place];
    const std::scoped_lock lock(entry.mutex);
    if (entry.handle != 0) continue;
    entry.comm = new std::shared_ptr(std::move(comm));
    entry.handle = ++last_serial * kMaxCommunicators + place;
    entry.forks = fork_generation();
    places_used = std::max(places_used, place + 1);
    return reinterpret_cast<rfComm_t>(entry.handle);
  }
  fail(rfInvalidUsage, "this process has {} communicators, which is the limit", kMaxCommunicators);
}

std::shared_ptr<Communicator> find_communicator(rfComm_t handle) {
  std::unique_lock<std::mutex> lock;
  return *locked_entry(handle, lock).comm;
}

std::shared_ptr<Communicator> remove_communicator(rfComm_t handle) {
  std::unique_lock<std::mutex> lock;
  Entry& entry = locked_entry(handle, lock);
  entry.handle = 0;
  return std::move(
      *std::unique_ptr<std::shared_ptr<Communicator>>(std::exchange(entry.comm, nullptr)));
}

std::vector<std::shared_ptr<Communicator>> all_communicators() {
  const std::scoped_lock places(places_mutex);
  std::vector<std::shared_ptr<Communicator>> all;
  for (Entry& entry : std::span(entries).first(places_used)) {
    const std::scoped_lock lock(entry.mutex);
    if (entry.handle != 0 && entry.forks == fork_generation()) all.push_back(*entry.comm);
  }
  return all;
}

}  // namespace rf
