// Formatting. fmt is compiled once, in text.cpp, so the library doesn't link it.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

namespace rf {

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

/// Without white space at either end.
std::string_view trimmed(std::string_view words);

/// "rank 3", "ranks 1, 2 and 5"; a long list is cut short.
std::string rank_list(std::span<const int> ranks);

}  // namespace rf
