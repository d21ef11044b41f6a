// Anonymous shared host memory (memfd): a kill leaves no file, and /dev/shm isn't needed.
#pragma once

#include <cstddef>
#include <memory>

#include "base/fd.hpp"

namespace rf {

class SharedMemory {
 public:
  SharedMemory() = default;

  /// Zeroed memory, sealed so that no holder can shrink it under the others.
  static SharedMemory create(size_t bytes);
  /// Zeroed memory that no peer maps. Unlike the heap, it keeps its pages across a fork.
  static SharedMemory anonymous(size_t bytes);
  /// Maps part of a peer's memory, after checking that it is sealed and long enough.
  static SharedMemory map(const Fd& fd, size_t offset, size_t bytes, bool writable);

  [[nodiscard]] std::byte* data() const { return mapping_.get(); }
  [[nodiscard]] size_t size() const { return mapping_.get_deleter().bytes; }
  /// What a peer needs to map it. Only created memory has one.
  [[nodiscard]] const Fd& fd() const { return fd_; }

 private:
  SharedMemory(size_t bytes, int protection, int flags, int fd, size_t offset);

  struct Unmap {
    size_t bytes;
    void operator()(std::byte* data) const;
  };
  Fd fd_;
  std::unique_ptr<std::byte, Unmap> mapping_{nullptr, Unmap{0}};
};

}  // namespace rf
