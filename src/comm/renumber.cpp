#include "comm/renumber.hpp"

#include <charconv>

namespace rf {

std::string renumber(std::string_view message, std::span<const int> numbers) {
  std::string result;
  // Moves `prefix` and the rank after it to the result, if the message goes on with them.
  const auto take = [&](std::string_view prefix) {
    if (!message.starts_with(prefix)) return false;
    size_t rank = 0;
    const char* first = message.data() + prefix.size();
    const auto [end, error] = std::from_chars(first, message.data() + message.size(), rank);
    const std::string_view rest = message.substr(end - message.data());
    if (error != std::errc{} || rank >= numbers.size() || rest.starts_with(" more")) return false;
    result += prefix;
    result += std::to_string(numbers[rank]);
    message = rest;
    return true;
  };
  while (!message.empty()) {
    if (take("ranks ")) {
      while (take(", ") || take(" and ")) {
      }
    } else if (!take("rank ")) {
      result += message.front();
      message.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace rf
