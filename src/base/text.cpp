#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rf {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

std::string_view trimmed(std::string_view words) {
  constexpr std::string_view kSpace = " \t\r\n";
  words.remove_prefix(std::min(words.find_first_not_of(kSpace), words.size()));
  return words.substr(0, words.find_last_not_of(kSpace) + 1);
}

std::string rank_list(std::span<const int> ranks) {
  constexpr size_t kMostShown = 16;
  if (ranks.empty()) return "no rank";
  std::string list = ranks.size() == 1 ? "rank " : "ranks ";
  const size_t shown = std::min(ranks.size(), kMostShown);
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) list += i + 1 == ranks.size() ? " and " : ", ";
    list += std::to_string(ranks[i]);
  }
  if (shown < ranks.size()) list += text(" and {} more", ranks.size() - shown);
  return list;
}

}  // namespace rf
