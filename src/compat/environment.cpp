#include "compat/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

namespace rf::compat {
namespace {

/// The library itself reads those of InfiniBand.
constexpr auto kHonoured = std::to_array<std::string_view>(
    {"NCCL_ALGO", "NCCL_COMM_ID", "NCCL_CONF_FILE", "NCCL_DEBUG", "NCCL_DEBUG_FILE",
     "NCCL_IB_DISABLE", "NCCL_IB_GID_INDEX", "NCCL_IB_HCA", "NCCL_IB_TC", "NCCL_MAX_CTAS",
     "NCCL_P2P_DISABLE", "NCCL_SOCKET_IFNAME"});
constexpr auto kAlgorithms = std::to_array<std::string_view>(
    {"TREE", "RING", "COLLNET", "COLLNETDIRECT", "COLLNETCHAIN", "NVLS", "NVLSTREE", "PAT"});
constexpr auto kFunctions = std::to_array<std::string_view>(
    {"BROADCAST", "REDUCE", "ALLGATHER", "REDUCESCATTER", "ALLREDUCE"});

bool is_among(std::string_view word, const auto& words) {
  return std::ranges::find(words, word) != words.end();
}

/// Those that aren't blank.
std::vector<std::string> items_of(std::string_view list, char separator) {
  std::vector<std::string> items;
  std::istringstream stream{std::string(list)};
  for (std::string item; std::getline(stream, item, separator);) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

/// From a list such as "Ring,Tree" or "^NVLS". Only a choice between ring and tree binds us.
std::optional<rfAlgorithm_t> read_algorithms(std::string_view list) {
  list = trim(list);
  const bool excludes = list.starts_with('^');
  const std::vector<std::string> names = items_of(list.substr(excludes ? 1 : 0), ',');
  const auto is_known = [](const std::string& name) { return is_among(name, kAlgorithms); };
  if (names.empty() || !std::ranges::all_of(names, is_known)) return std::nullopt;
  const bool ring = is_among("RING", names) != excludes;
  const bool tree = is_among("TREE", names) != excludes;
  return ring == tree ? rfAlgoAuto : ring ? rfAlgoRing : rfAlgoTree;
}

/// From "ring;allreduce:tree" and the like. A communicator has one setting, which is AllReduce's.
std::optional<rfAlgorithm_t> read_nccl_algo(std::string_view value) {
  rfAlgorithm_t chosen = rfAlgoAuto;
  for (const std::string& entry : items_of(in_capitals(value), ';')) {
    const size_t colon = entry.find(':');
    const bool for_all = colon == std::string::npos;
    const std::string function(trim(std::string_view(entry).substr(0, colon)));
    const auto algorithm = read_algorithms(for_all ? entry : entry.substr(colon + 1));
    if (!algorithm || !(for_all || is_among(function, kFunctions))) return std::nullopt;
    if (for_all || function == "ALLREDUCE") chosen = *algorithm;
  }
  return chosen;
}

/// With C's signs and bases, as NCCL reads one.
std::optional<long long> read_integer(const char* value) {
  char* end = nullptr;
  const long long number = std::strtoll(value, &end, 0);
  return trim(end).empty() ? std::optional(number) : std::nullopt;
}

/// NCCL's variable, unless ours is set.
const char* unless_ours(const char* ours, const char* nccls) {
  return variable(ours) == nullptr ? variable(nccls) : nullptr;
}

std::string complaint(const char* name, const char* advice) {
  return std::string(name) + " is \"" + std::string(trim(variable(name)).substr(0, 200)) +
         "\"; use " + advice;
}

}  // namespace

const char* variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only read
  return value != nullptr && !trim(value).empty() ? value : nullptr;
}

bool is_nccls(std::string_view name) {
  return name.starts_with("NCCL_") || name.starts_with("RCCL_");
}

std::string_view trim(std::string_view words) {
  constexpr std::string_view kBlanks = " \t\r\n";
  words.remove_prefix(std::min(words.find_first_not_of(kBlanks), words.size()));
  return words.substr(0, words.find_last_not_of(kBlanks) + 1);
}

std::string in_capitals(std::string_view words) {
  std::string upper(words);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

std::string apply_environment(rfConfig_t& config) {
  config.interfaces = unless_ours("RINGFENCE_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME");
  if (const char* value = unless_ours("RINGFENCE_ALGO", "NCCL_ALGO")) {
    const auto algorithm = read_nccl_algo(value);
    if (!algorithm) {
      return complaint("NCCL_ALGO", "Ring, Tree, or a list of NCCL's algorithms such as ^NVLS");
    }
    config.algorithm = *algorithm;
  }
  if (const char* value = unless_ours("RINGFENCE_P2P", "NCCL_P2P_DISABLE")) {
    const auto disable = read_integer(value);
    if (!disable) return complaint("NCCL_P2P_DISABLE", "0 or 1");
    config.peerToPeer = *disable != 0 ? -1 : 0;
  }
  if (const char* value = unless_ours("RINGFENCE_MAX_BLOCKS", "NCCL_MAX_CTAS")) {
    const auto blocks = read_integer(value);
    if (!blocks) return complaint("NCCL_MAX_CTAS", "a number from 1 to 64");
    // NCCL passes over one that is too low, too.
    if (*blocks > 0) config.maxBlocks = static_cast<int>(std::min<long long>(*blocks, kMostBlocks));
  }
  return {};
}

std::string ignored_variables() {
  std::set<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string name(assignment.substr(0, assignment.find('=')));
    if (is_nccls(name) && !is_among(name, kHonoured) && variable(name.c_str()) != nullptr) {
      names.insert(name);
    }
  }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list;
}

}  // namespace rf::compat
