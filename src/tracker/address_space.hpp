// The kernel's view of this process's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace rf {

struct Mapping {
  enum class Backing : uint8_t {
    Anonymous,
    File,       ///< touching it past the file's end is a SIGBUS
    GpuDriver,  ///< may be device memory, even where the CPU can read it
  };
  uintptr_t start = 0;
  uintptr_t end = 0;
  bool readable = false;
  bool writable = false;
  Backing backing = Backing::Anonymous;
};

/// One line of /proc/self/maps. Anything else gives an empty mapping.
Mapping parse_mapping(std::string_view line);

/// Thread-safe, and in a forked child it describes the child.
class AddressSpace {
 public:
  enum class Method : uint8_t {
    Best,
    Text,  ///< read /proc/self/maps, as on Linux before 6.11
  };
  explicit AddressSpace(Method method = Method::Best);

  /// The mapping that holds `address`, and those that follow it without a gap, as far as is needed
  /// to cover `bytes`.
  [[nodiscard]] std::vector<Mapping> covering(uintptr_t address, size_t bytes) const;

  /// Whether the kernel answers about one address, so that covering() needn't read every mapping.
  [[nodiscard]] bool has_queries() const { return has_queries_; }

 private:
  Fd maps_;
  uint64_t forks_;  ///< the descriptor describes the process that opened it
  bool has_queries_;
};

enum class Probe : uint8_t { Usable, PastEndOfFile, Unknown };
/// Has the kernel fault in the range's pages as an access would, but without a signal.
Probe probe_pages(uintptr_t address, size_t bytes, bool write);

}  // namespace rf
