#include "support/resources.hpp"

#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <memory>

#include "base/error.hpp"
#include "support/board.hpp"

namespace rf::test {
namespace {

size_t entries(const char* path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path), closedir);
  if (!directory) fail_errno(path);
  size_t count = 0;
  while (const dirent* entry = readdir(directory.get())) count += entry->d_name[0] == '.' ? 0 : 1;
  return count;
}

}  // namespace

Resources Resources::now() {
  Resources held;
  held.descriptors = entries("/proc/self/fd");
  held.threads = entries("/proc/self/task");
  const struct mallinfo2 heap = mallinfo2();
  held.heap_bytes = heap.uordblks + heap.hblkhd;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.at(line.find(' ') + 4) == 's') held.shared_mappings.push_back(line);
  }
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  held.resident_bytes = pages * getpagesize();
  return held;
}

std::string Resources::growth() const {
  Resources after;
  for (int attempt = 0; attempt < 200; ++attempt) {
    after = now();
    if (after.descriptors <= descriptors && after.threads <= threads &&
        after.shared_mappings.size() <= shared_mappings.size()) {
      return "";
    }
    sleep_milliseconds(10);
  }
  return text(
      "descriptors went from {} to {}, threads from {} to {}, shared mappings from {} to {}",
      descriptors, after.descriptors, threads, after.threads, shared_mappings.size(),
      after.shared_mappings.size());
}

}  // namespace rf::test
