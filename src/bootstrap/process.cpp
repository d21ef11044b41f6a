#include "bootstrap/process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <string>
#include <system_error>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/limits.hpp"

namespace rf {
namespace {

// Written only in a new child, which has one thread, so it is relaxed.
std::atomic<uint32_t> generation{0};

struct OpenDescriptors {
  /// Held from opening to listing, and across fork, so that a child inherits none unlisted.
  std::mutex mutex;
  std::unordered_set<int> fds;
};

OpenDescriptors& open_descriptors() {
  // Never destroyed: threads may still close sockets while the process exits.
  static OpenDescriptors* const open = [] {
    auto* made = new OpenDescriptors;
    static OpenDescriptors* const forked = made;
    ::pthread_atfork([] { forked->mutex.lock(); }, [] { forked->mutex.unlock(); },
                     [] {
                       for (const int fd : forked->fds) ::close(fd);
                       forked->fds.clear();
                       generation.fetch_add(1, std::memory_order_relaxed);
                       forked->mutex.unlock();
                     });
    return made;
  }();
  return *open;
}

std::string kernel_identity() {
  std::array<char, 256> buffer{};
  const Fd file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  if (!file || ::read(file.get(), buffer.data(), buffer.size() - 1) <= 0) {
    ::gethostname(buffer.data(), buffer.size() - 1);
  }
  return buffer.data();
}

uint64_t hash_text(const std::string& words) { return hash_bytes(std::as_bytes(std::span(words))); }

/// Counts without opening any, which would take them from other threads. The highest are the last
/// to be used, so it starts there.
bool has_free_descriptors(size_t count) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  for (auto fd = static_cast<int>(limit.rlim_cur); fd-- > 0 && count > 0;) {
    if (::fcntl(fd, F_GETFD) < 0) --count;
  }
  return count == 0;
}

size_t default_stack_bytes() {
  size_t bytes = 0;
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_getstacksize(&attributes, &bytes);
  ::pthread_attr_destroy(&attributes);
  return bytes;
}

}  // namespace

uint32_t fork_generation() {
  open_descriptors();
  return generation.load(std::memory_order_relaxed);
}

Descriptor::Descriptor(const std::function<int()>& open) : generation_(fork_generation()) {
  OpenDescriptors& all = open_descriptors();
  const std::scoped_lock lock(all.mutex);
  fd_ = open();
  while (fd_ < 0 && errno == EMFILE && raise_file_limit()) fd_ = open();
  if (fd_ < 0) return;
  all.fds.insert(fd_);
  keep_room_above(fd_);
}

Descriptor::Descriptor(Descriptor&& other) noexcept
    : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(generation_, other.generation_);
  return *this;
}

Descriptor::~Descriptor() {
  if (get() < 0) return;
  const int cause = errno;
  OpenDescriptors& all = open_descriptors();
  const std::scoped_lock lock(all.mutex);
  all.fds.erase(fd_);
  ::close(fd_);
  errno = cause;
}

bool raise_file_limit() {
  const int cause = errno;
  rlimit limit{};
  bool raised = ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max;
  if (raised) {
    limit.rlim_cur = std::min(limit.rlim_max, std::max<rlim_t>(2 * limit.rlim_cur, 1024));
    raised = ::setrlimit(RLIMIT_NOFILE, &limit) == 0;
  }
  errno = cause;
  return raised;
}

void keep_room_above(int fd) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(fd) > limit.rlim_cur / 2) {
    raise_file_limit();
  }
}

void require_descriptors(std::string_view who, size_t count) {
  while (!has_free_descriptors(count)) {
    if (raise_file_limit()) continue;
    fail(rfSystemError, "{} needs {} more open files{}", who, count, file_limit_advice());
  }
}

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  ::sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
  ::pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::thread start_thread(const char* name, std::function<void()> body) {
  const std::string what = text("starting the thread {}", name);
  require_memory(what, default_stack_bytes());
  const SignalsBlocked inherited_by_the_thread;
  try {
    return std::thread([name, run = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    // The errno is the same for want of a stack, whose room another thread may just have taken.
    require_memory(what, default_stack_bytes());
    fail(rfSystemError, "{} failed: {}{}", what, error.code().message(), thread_limit_advice());
  }
}

Error thread_failure() {
  std::array<char, 16> name{};
  ::pthread_getname_np(::pthread_self(), name.data(), name.size());
  const Error error = current_error();
  return {error.code(), text("the thread {} failed: {}", name.data(), error.what())};
}

uint64_t random_word() {
  uint64_t word = 0;
  while (::getrandom(&word, sizeof word, 0) != sizeof word) {
    if (errno != EINTR) fail_errno("getrandom");
  }
  return word;
}

uint64_t hash_bytes(std::span<const std::byte> bytes) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

uint64_t this_host() {
  struct stat space{};
  if (::stat("/proc/thread-self/ns/net", &space) != 0) ::stat("/proc/self/ns/net", &space);
  return hash_text(text("{} {} {}", kernel_identity(), space.st_ino, ::geteuid()));
}

uint64_t this_process() {
  // The seed tells apart equal process ids in different containers; a fork inherits it.
  static const uint64_t seed = random_word();
  return hash_text(text("{} {} {}", seed, ::getpid(), fork_generation()));
}

}  // namespace rf
