#include "base/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace rf {

void SharedMemory::Unmap::operator()(std::byte* data) const { ::munmap(data, bytes); }

SharedMemory::SharedMemory(size_t bytes, int protection, int flags, int fd, size_t offset) {
  const std::string what = text("mapping {} bytes of shared memory", bytes);
  void* data = ::mmap(nullptr, bytes, protection, flags, fd, static_cast<off_t>(offset));
  if (data == MAP_FAILED) fail_mapping(what);
  mapping_ = {static_cast<std::byte*>(data), Unmap{bytes}};
  require_memory(what, 0);
}

SharedMemory SharedMemory::create(size_t bytes) {
  require_file_size("shared memory", bytes);
  Fd fd(::memfd_create("ringfence", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) fail_errno("memfd_create");
  if (::ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0) fail_errno("sizing shared memory");
  if (::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_errno("sealing shared memory");
  }
  SharedMemory memory = map(fd, 0, bytes, true);
  memory.fd_ = std::move(fd);
  return memory;
}

SharedMemory SharedMemory::anonymous(size_t bytes) {
  return {bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0};
}

SharedMemory SharedMemory::map(const Fd& fd, size_t offset, size_t bytes, bool writable) {
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0) fail_errno("reading the size of shared memory");
  const auto length = static_cast<size_t>(status.st_size);
  if (offset > length || bytes > length - offset) {
    fail(rfRemoteError, "shared memory has {} bytes, too few for {} at offset {}", length, bytes,
         offset);
  }
  const int seals = ::fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
    fail(rfRemoteError, "shared memory isn't sealed against shrinking");
  }
  return {bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd.get(), offset};
}

}  // namespace rf
