// What this process holds, as the kernel tells it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace rf::test {

struct Resources {
  size_t descriptors = 0;
  size_t threads = 0;
  std::vector<std::string> shared_mappings;  ///< their lines in /proc/self/maps
  size_t heap_bytes = 0;                     ///< in use
  size_t resident_bytes = 0;

  static Resources now();
  /// Of descriptors, threads and shared mappings, once threads that are ending have had time to.
  /// Empty if there are no more than this had.
  [[nodiscard]] std::string growth() const;
};

}  // namespace rf::test
