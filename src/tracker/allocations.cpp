#include "tracker/allocations.hpp"

#include <pthread.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "platform/pointer.hpp"

namespace rf {
namespace {

struct Entry {
  AllocationBounds bounds;
  AllocationPtr live;  ///< null once released
};

struct Table {
  std::mutex mutex;
  std::map<uintptr_t, Entry> entries;
  std::vector<AllocationPtr> abandoned;
  /// Above any id that a GPU driver will reach.
  uint64_t next_host_id = uint64_t{1} << 63;
};

/// Never destroyed: by then the GPU runtime may be gone, and other threads may still be calling.
Table& table() {
  static Table& all = []() -> Table& {
    const auto unlock = [] { table().mutex.unlock(); };
    ::pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return *new Table;
  }();
  return all;
}

// Both change under the table's mutex. They are read relaxed and pair with nothing: a free that
// happened before a call is visible to it, and one that races with the call cannot be seen anyway.
std::atomic<uint64_t> releases{0};
std::atomic<size_t> held_after_release{0};

/// This thread's latest finds, all live when `releases` had the given value.
struct Recent {
  uint64_t releases = 0;
  size_t next = 0;
  std::array<AllocationBounds, 4> found{};
};
thread_local Recent recent;

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool holds(const AllocationBounds& bounds, uintptr_t address) {
  return address - address_of(bounds.data) < bounds.mapped_bytes;
}

Entry* entry_holding(Table& all, uintptr_t address) {
  auto after = all.entries.upper_bound(address);
  if (after == all.entries.begin()) return nullptr;
  Entry& entry = (--after)->second;
  return holds(entry.bounds, address) ? &entry : nullptr;
}

/// The entry goes before the memory does, since the address may then be handed out again.
void destroy(const Allocation* allocation) {
  const std::unique_ptr<const Allocation> owner(allocation);
  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.entries.find(address_of(allocation->data));
  if (found == all.entries.end() || !found->second.bounds.released) return;
  all.entries.erase(found);
  held_after_release.fetch_sub(1, std::memory_order_relaxed);
}

/// Shared memory is only backed when it is touched, so the kernel would agree to any size.
void require_host_memory(size_t bytes) {
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return;
  const uint64_t total = (uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  if (bytes > total) {
    fail(rfSystemError, "cannot allocate {} bytes of host memory: this machine has {}", bytes,
         total);
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate_internal(int device, size_t bytes) {
  if (device == kHost) {
    const auto memory = std::make_shared<SharedMemory>(SharedMemory::anonymous(bytes));
    return {memory, memory->data()};
  }
  const gpu::CaptureRelaxed relaxed;
  return gpu::allocate(bytes);
}

AllocationPtr make_allocation(int device, size_t bytes) {
  if (bytes == 0 || bytes > kMaxBufferBytes) {
    fail(rfInvalidArgument, "cannot allocate {} bytes: the size must be 1 to {}", bytes,
         kMaxBufferBytes);
  }
  const std::shared_ptr<Allocation> made(new Allocation, destroy);
  made->bytes = bytes;
  made->device = device;
  size_t mapped_bytes = bytes;
  if (device == kHost) {
    require_host_memory(bytes);
    mapped_bytes = round_up(bytes, static_cast<size_t>(::getpagesize()));
    made->host_memory = SharedMemory::create(mapped_bytes);
    made->data = made->host_memory.data();
  } else {
    const gpu::DeviceScope scope(device);
    made->device_memory = gpu::allocate(bytes);
    made->data = made->device_memory.get();
    made->id = gpu::query_pointer(address_of(made->data), device).id;
  }

  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  if (device == kHost) made->id = all.next_host_id++;
  const AllocationBounds bounds{made->data, bytes, mapped_bytes, made->id, device, false};
  if (!all.entries.try_emplace(address_of(made->data), Entry{bounds, made}).second) {
    // Giving the address back would only bring it here again.
    all.abandoned.push_back(made);
    fail(rfInvalidUsage,
         "memory from rfMemAlloc at {:#x} was freed by something other than rfMemFree",
         address_of(made->data));
  }
  return made;
}

AllocationPtr release_allocation(const void* data) {
  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  Entry* entry = entry_holding(all, address_of(data));
  if (entry == nullptr || entry->bounds.released) {
    fail(rfInvalidArgument, "{} isn't from rfMemAlloc, or was already freed", data);
  }
  if (entry->bounds.data != data) {
    fail(rfInvalidArgument, "{} is {} bytes into memory from rfMemAlloc; free its start", data,
         address_of(data) - address_of(entry->bounds.data));
  }
  entry->bounds.released = true;
  releases.fetch_add(1, std::memory_order_relaxed);
  held_after_release.fetch_add(1, std::memory_order_relaxed);
  return std::move(entry->live);
}

AllocationPtr find_allocation(const void* pointer) {
  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  const Entry* entry = entry_holding(all, address_of(pointer));
  if (entry == nullptr) return nullptr;
  const bool inside = address_of(pointer) - address_of(entry->bounds.data) < entry->bounds.bytes;
  return inside ? entry->live : nullptr;
}

std::vector<AllocationPtr> live_allocations() {
  Table& all = table();
  std::vector<AllocationPtr> live;
  const std::scoped_lock lock(all.mutex);
  for (const auto& [address, entry] : all.entries) {
    if (entry.live) live.push_back(entry.live);
  }
  return live;
}

std::optional<AllocationBounds> find_bounds(uintptr_t address) {
  Recent& mine = recent;
  const uint64_t now = releases.load(std::memory_order_relaxed);
  if (mine.releases != now) mine = Recent{.releases = now};
  for (const AllocationBounds& bounds : mine.found) {
    if (holds(bounds, address)) return bounds;
  }

  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  const Entry* entry = entry_holding(all, address);
  if (entry == nullptr) return std::nullopt;
  if (!entry->bounds.released) mine.found[mine.next++ % mine.found.size()] = entry->bounds;
  return entry->bounds;
}

bool any_released() { return held_after_release.load(std::memory_order_relaxed) > 0; }

}  // namespace rf
