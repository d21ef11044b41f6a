// Guarded pages, and a way to look at what the tracker throws.
#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <string>

#include "base/error.hpp"

namespace rf::test {

inline const size_t kPage = static_cast<size_t>(::getpagesize());

/// The text of the error that `call` throws, which must have that code; "accepted" if none.
template <class Call>
std::string refusal(Call call, rfResult_t code = rfInvalidBuffer) {
  try {
    (void)call();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  return "accepted";
}

/// A mapping for each letter: w writable, r read-only, n protected, s writable and shared (so that
/// the kernel doesn't merge it with its neighbours), and a space for a hole. Guard pages surround
/// it.
class Pages {
 public:
  explicit Pages(const std::string& layout, size_t part = kPage)
      : bytes_(layout.size() * part + 2 * kPage),
        base_(static_cast<std::byte*>(::mmap(nullptr, bytes_, PROT_NONE, kPrivate, -1, 0))) {
    std::byte* at = data();
    for (const char kind : layout) {
      if (kind == ' ') {
        EXPECT_EQ(::munmap(at, part), 0);
      } else if (kind != 'n') {
        const int rights = kind == 'r' ? PROT_READ : PROT_READ | PROT_WRITE;
        const int flags = kind == 's' ? MAP_SHARED | MAP_ANONYMOUS : kPrivate;
        EXPECT_EQ(::mmap(at, part, rights, flags | MAP_FIXED, -1, 0), at);
      }
      at += part;
    }
    layout_ = layout;
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    // Something else may have moved into a hole.
    const size_t part = (bytes_ - 2 * kPage) / layout_.size();
    for (size_t i = 0; i < layout_.size(); ++i) {
      if (layout_[i] != ' ') ::munmap(data() + i * part, part);
    }
    ::munmap(base_, kPage);
    ::munmap(base_ + bytes_ - kPage, kPage);
  }

  [[nodiscard]] std::byte* data() const { return base_ + kPage; }

 private:
  static constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  size_t bytes_;
  std::byte* base_;
  std::string layout_;
};

}  // namespace rf::test
