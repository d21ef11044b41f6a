// Writes and reads the messages that ranks exchange. Reading never passes the end of a message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.hpp"

namespace rf {

using Bytes = std::vector<std::byte>;

/// Every bit pattern is a value, and none of its bytes is padding.
template <class T>
concept Plain = (std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>) &&
                !std::is_same_v<T, bool> && !std::is_pointer_v<T>;

class Writer {
 public:
  template <Plain T>
  Writer& put(const T& value) {
    return append(&value, sizeof value);
  }
  /// A string or a vector.
  template <class List>
  Writer& put_list(const List& list) {
    static_assert(Plain<typename List::value_type>);
    put(static_cast<uint32_t>(list.size()));
    return append(list.data(), list.size() * sizeof(typename List::value_type));
  }
  Bytes take() { return std::move(bytes_); }

 private:
  Writer& append(const void* data, size_t size) {
    const size_t at = bytes_.size();
    bytes_.resize(at + size);
    if (size > 0) std::memcpy(&bytes_[at], data, size);
    return *this;
  }
  Bytes bytes_;
};

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <Plain T>
  T get() {
    T value{};
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }
  template <class List>
  List get_list() {
    using Item = typename List::value_type;
    static_assert(Plain<Item>);
    const size_t count = get<uint32_t>();
    const std::byte* data = take(count * sizeof(Item));
    List list(count, Item{});
    if (count > 0) std::memcpy(list.data(), data, count * sizeof(Item));
    return list;
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  const std::byte* take(size_t size) {
    if (size > rest_.size()) fail(rfRemoteError, "a peer's message is cut short");
    const std::byte* data = rest_.data();
    rest_ = rest_.subspan(size);
    return data;
  }
  std::span<const std::byte> rest_;
};

}  // namespace rf
