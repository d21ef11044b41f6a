// What the bootstrap needs from the process it lives in: descriptors that a forked child doesn't
// keep, threads that take no signals, and its identity.
#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <thread>

#include "base/error.hpp"

namespace rf {

/// Changes in a forked child, which has none of the parent's threads or Descriptors.
uint32_t fork_generation();

/// A descriptor that is closed in a forked child, so that a child cannot hide its parent's death.
class Descriptor {
 public:
  Descriptor() = default;
  /// `open` returns a descriptor or -1. On failure the result is empty and errno says why.
  explicit Descriptor(const std::function<int()>& open);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return generation_ == fork_generation() ? fd_ : -1; }
  explicit operator bool() const { return get() >= 0; }

 private:
  int fd_ = -1;
  uint32_t generation_ = 0;
};

/// Doubles the soft limit on open files, as far as the hard one allows. Keeps errno.
bool raise_file_limit();
/// Raises the limit before it is reached: a descriptor that arrives without room is lost.
void keep_room_above(int fd);
/// Throws rfSystemError, naming the limit, unless `count` more files can be opened.
void require_descriptors(std::string_view who, size_t count);

/// While it exists this thread, and any that it starts, leaves asynchronous signals to the
/// application's threads.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

/// A thread with its signals blocked. If it cannot start, the rfSystemError names it and the limit.
std::thread start_thread(const char* name, std::function<void()> body);
/// The exception being handled, as the end of this thread, which start_thread has named.
Error thread_failure();

uint64_t random_word();
uint64_t hash_bytes(std::span<const std::byte> bytes);
/// Equal where Unix sockets are accepted: one kernel, network namespace and user.
uint64_t this_host();
uint64_t this_process();

}  // namespace rf
