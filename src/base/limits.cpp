#include "base/limits.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace rf {
namespace {

/// malloc grows by 1 MiB at a time once it cannot extend its heap.
constexpr size_t kSpareBytes = size_t{4} << 20;

rlim_t soft_limit(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::string size_advice(int resource, char option) {
  const rlim_t limit = soft_limit(resource);
  if (limit == RLIM_INFINITY) return {};
  return text("; raise `ulimit -{}`, which is {} KiB", option, limit >> 10);
}

/// Returns the errno, or 0.
int try_mapping(size_t bytes, int protection) {
  void* trial =
      ::mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (trial == MAP_FAILED) return errno;
  ::munmap(trial, bytes);
  return 0;
}

}  // namespace

std::string file_limit_advice() {
  return text("; raise `ulimit -n`, which is {}", soft_limit(RLIMIT_NOFILE));
}

std::string memory_limit_advice() {
  // After mlockall(MCL_FUTURE) every mapping counts as locked, and one too many gets EAGAIN.
  const rlim_t lockable = soft_limit(RLIMIT_MEMLOCK);
  if (lockable != RLIM_INFINITY && try_mapping(lockable + kSpareBytes, PROT_NONE) == EAGAIN) {
    return size_advice(RLIMIT_MEMLOCK, 'l');
  }
  return size_advice(RLIMIT_AS, 'v') + size_advice(RLIMIT_DATA, 'd');
}

std::string thread_limit_advice() {
  const rlim_t limit = soft_limit(RLIMIT_NPROC);
  return limit == RLIM_INFINITY
             ? "; raise the cgroup's pids.max"
             : text("; raise `ulimit -u`, which is {}, or the cgroup's pids.max", limit);
}

std::string errno_text(int code) {
  std::string words = std::generic_category().message(code);
  if (code == EMFILE) words += file_limit_advice();
  if (code == ENFILE) words += "; raise the sysctl fs.file-max";
  if (code == ENOMEM) words += memory_limit_advice();
  return words;
}

void fail_mapping(std::string_view what) {
  if (errno == EAGAIN) errno = ENOMEM;  // see memory_limit_advice
  fail_errno(what);
}

void require_memory(std::string_view what, size_t bytes) {
  errno = try_mapping(bytes + kSpareBytes, PROT_READ | PROT_WRITE);
  if (errno != 0) fail_mapping(what);
}

bool fits_in_a_file(size_t bytes) { return bytes <= soft_limit(RLIMIT_FSIZE); }

void require_file_size(std::string_view what, size_t bytes) {
  if (fits_in_a_file(bytes)) return;
  fail(rfSystemError, "{} needs a file of {} bytes{}", what, bytes, size_advice(RLIMIT_FSIZE, 'f'));
}

}  // namespace rf
