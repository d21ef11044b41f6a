#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rf {

/// Puts `numbers[r]` for each r in a message's "rank r" and rank_list.
std::string renumber(std::string_view message, std::span<const int> numbers);

}  // namespace rf
