// Formatting. fmt is compiled once, in text.cpp, so the library doesn't link it.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rf {

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

/// Without white space at either end.
std::string_view trimmed(std::string_view words);
/// The items between commas, trimmed. Empty ones are kept.
std::vector<std::string_view> split_list(std::string_view list);
bool equal_but_for_case(std::string_view a, std::string_view b);

/// Whether all of `digits` is a number in that range.
template <class T>
bool read_number(std::string_view digits, T least, T most, T& out) {
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, out);
  return error == std::errc{} && stop == end && out >= least && out <= most;
}

/// "rank 3", "ranks 1, 2 and 5"; a long list is cut short.
std::string rank_list(std::span<const int> ranks);

}  // namespace rf
