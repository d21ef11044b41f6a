#include "tracker/address_space.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <optional>
#include <string>

#include "base/error.hpp"

namespace rf {
namespace {

// Linux's ABI, spelled out because the headers that we build with may be older than the kernel.
struct MapQuery {
  uint64_t size = sizeof(MapQuery);
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t rights = 0;
  uint64_t page_size = 0;
  uint64_t file_offset = 0;
  uint64_t inode = 0;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint32_t name_size = 0;
  uint32_t build_id_size = 0;
  uint64_t name_address = 0;
  uint64_t build_id_address = 0;
};
constexpr unsigned long kProcmapQuery = _IOWR('f', 17, MapQuery);
constexpr uint64_t kReadable = 1;
constexpr uint64_t kWritable = 2;
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

uint64_t forks_so_far() {
  static std::atomic<uint64_t> forks{0};  // changes only while a child has one thread: no pairing
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { forks.fetch_add(1, std::memory_order_relaxed); });
  return forks.load(std::memory_order_relaxed);
}

Fd open_maps() { return Fd(::open("/proc/self/maps", O_RDONLY | O_CLOEXEC)); }

Mapping::Backing backing_of(bool has_file, std::string_view name) {
  for (const char* prefix : {"/dev/dri/", "/dev/kfd", "/dev/nvidia"}) {
    if (name.starts_with(prefix)) return Mapping::Backing::GpuDriver;
  }
  return has_file ? Mapping::Backing::File : Mapping::Backing::Anonymous;
}

/// An empty mapping if there is none at `address`; nothing if the kernel cannot say. Without
/// `named`, a GPU driver's mapping passes for a file's.
std::optional<Mapping> ask(const Fd& maps, uintptr_t address, bool named) {
  std::array<char, PATH_MAX> name;
  // Sanitizers and valgrind don't know that the kernel writes it, and we read only its start.
  constexpr size_t kPrefix = 16;
  std::fill_n(name.begin(), kPrefix, '\0');
  MapQuery asked{.address = address};
  if (named) {
    asked.name_size = name.size();
    asked.name_address = reinterpret_cast<uintptr_t>(name.data());
  }
  if (::ioctl(maps.get(), kProcmapQuery, &asked) != 0) {
    return errno == ENOENT ? std::optional(Mapping{}) : std::nullopt;
  }
  return Mapping{asked.start, asked.end, (asked.rights & kReadable) != 0,
                 (asked.rights & kWritable) != 0,
                 backing_of(asked.inode != 0, {name.data(), kPrefix})};
}

/// The kernel takes longer over a query that asks for the name, and only a file's name matters. So
/// we guess from the last query near this address. A wrong guess costs only time.
std::optional<Mapping> query(const Fd& maps, uintptr_t address) {
  static std::array<std::atomic<bool>, 251> had_file;  // hints, which order nothing
  std::atomic<bool>& hint = had_file[(address >> 12) % had_file.size()];
  const bool named = hint.load(std::memory_order_relaxed);
  const std::optional<Mapping> mapping = ask(maps, address, named);
  const bool has_file = mapping && mapping->backing != Mapping::Backing::Anonymous;
  if (has_file == named) return mapping;
  hint.store(has_file, std::memory_order_relaxed);
  return has_file ? ask(maps, address, true) : mapping;
}

std::optional<std::vector<Mapping>> query_range(const Fd& maps, uintptr_t address, uintptr_t end) {
  std::vector<Mapping> found;
  while (address < end) {
    const std::optional<Mapping> mapping = query(maps, address);
    if (!mapping) return std::nullopt;
    if (mapping->end <= address) break;
    found.push_back(*mapping);
    address = mapping->end;
  }
  return found;
}

/// Stops as soon as it has passed the range, since the kernel formats each line on demand.
std::vector<Mapping> read_range(uintptr_t address, uintptr_t end) {
  const Fd maps = open_maps();
  if (!maps) fail_errno("host buffers are checked through /proc/self/maps, but opening it");
  std::vector<Mapping> found;
  std::string unread;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t got = ::read(maps.get(), block.data(), block.size());
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_errno("reading /proc/self/maps");
    if (got == 0) return found;
    unread.append(block.data(), static_cast<size_t>(got));
    size_t at = 0;
    for (size_t stop = 0; (stop = unread.find('\n', at)) != std::string::npos; at = stop + 1) {
      const Mapping mapping = parse_mapping(std::string_view(unread).substr(at, stop - at));
      if (mapping.end <= address) continue;
      if (mapping.start > address) return found;
      found.push_back(mapping);
      address = mapping.end;
      if (address >= end) return found;
    }
    unread.erase(0, at);
  }
}

/// Linux has this from 5.14. A sandbox might accept the advice and ignore it, so we try both
/// answers.
bool can_populate() {
  static const bool works = [] {
    const auto page = static_cast<size_t>(::getpagesize());
    void* trial = ::mmap(nullptr, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED) return false;
    const bool honest =
        ::madvise(trial, page, kPopulateRead) == 0 && ::madvise(trial, page, kPopulateWrite) != 0;
    ::munmap(trial, page);
    return honest;
  }();
  return works;
}

}  // namespace

Mapping parse_mapping(std::string_view line) {
  // start-end rights offset device inode name
  std::array<std::string_view, 5> fields;
  for (std::string_view& field : fields) {
    field = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(line.find_first_not_of(' ', field.size()), line.size()));
  }
  const auto [range, rights, offset, device, inode] = fields;
  const char* last = range.data() + range.size();
  Mapping mapping;
  const char* dash = std::from_chars(range.data(), last, mapping.start, 16).ptr;
  if (dash == last || *dash != '-' || rights.size() < 2 || inode.empty()) return {};
  if (std::from_chars(dash + 1, last, mapping.end, 16).ec != std::errc()) return {};
  mapping.readable = rights[0] == 'r';
  mapping.writable = rights[1] == 'w';
  mapping.backing = backing_of(inode != "0", line);
  return mapping;
}

AddressSpace::AddressSpace(Method method)
    : maps_(method == Method::Best ? open_maps() : Fd()),
      forks_(forks_so_far()),
      has_queries_(maps_ && query(maps_, 0).has_value()) {
  if (!has_queries_) maps_ = Fd();
}

std::vector<Mapping> AddressSpace::covering(uintptr_t address, size_t bytes) const {
  const uintptr_t end = address + std::min<uintptr_t>(bytes, UINTPTR_MAX - address);
  if (has_queries_) {
    auto found = forks_ == forks_so_far() ? query_range(maps_, address, end)
                                          : query_range(open_maps(), address, end);
    if (found) return std::move(*found);
  }
  return read_range(address, end);
}

Probe probe_pages(uintptr_t address, size_t bytes, bool write) {
  if (!can_populate()) return Probe::Unknown;
  const uintptr_t lead = address % static_cast<uintptr_t>(::getpagesize());
  void* start = reinterpret_cast<void*>(address - lead);
  if (::madvise(start, lead + bytes, write ? kPopulateWrite : kPopulateRead) == 0) {
    return Probe::Usable;
  }
  return errno == EFAULT ? Probe::PastEndOfFile : Probe::Unknown;
}

}  // namespace rf
