#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace rf {
namespace {

constexpr size_t kFirstConfigSize = 48;
constexpr size_t kMaxConfigSize = 4096;

/// Sets `out` to the position of `value` among `words`, ignoring case.
template <class T>
bool choose(std::string_view value, std::initializer_list<std::string_view> words, T& out) {
  const auto* found = std::ranges::find_if(
      words, [&](std::string_view word) { return equal_but_for_case(value, word); });
  if (found == words.end()) return false;
  out = static_cast<T>(found - words.begin());
  return true;
}

template <std::string Settings::* Field>
bool keep_text(std::string_view value, Settings& settings) {
  settings.*Field = value;
  return true;
}

bool parse_node_sizes(std::string_view value, Settings& settings) {
  return std::ranges::all_of(split_list(value), [&](std::string_view item) {
    return read_number(item, 1, kMaxNodeRanks, settings.node_sizes.emplace_back());
  });
}

bool parse_knobs(std::string_view value, Settings& settings) {
  return read_knobs(value, settings.knobs).empty();
}

bool is_one_of(std::string_view value, std::initializer_list<std::string_view> words) {
  int position = 0;
  return choose(value, words, position);
}

/// As NCCL reads one, with C's signs and bases. It reads any word as 0; we refuse that.
std::optional<int64_t> nccl_integer(std::string_view value) {
  const std::string digits(value);
  char* end = nullptr;
  const int64_t parsed = std::strtoll(digits.c_str(), &end, 0);
  return !digits.empty() && *end == '\0' ? std::optional(parsed) : std::nullopt;
}

bool parse_ib_disable(std::string_view value, Settings& settings) {
  const auto disable = is_one_of(value, {"false", "no", "off"}) ? 0 : nccl_integer(value);
  settings.rdma = disable.value_or(0) == 0;
  return disable.has_value();
}

bool parse_ib_hca(std::string_view value, Settings& settings) {
  settings.ib_hca = value;
  return std::ranges::all_of(split_list(value), [](std::string_view item) {
    const size_t colon = std::min(item.find(':'), item.size());
    return trimmed(item.substr(0, colon)).find_first_of(" \t;\"'") == std::string_view::npos &&
           trimmed(item.substr(colon)).find_first_not_of(":-0123456789") == std::string_view::npos;
  });
}

template <std::optional<int> Settings::* Field>
bool byte_or_automatic(std::string_view value, Settings& settings) {
  const auto given = is_one_of(value, {"auto"}) ? -1 : nccl_integer(value);
  if (!given || *given > UINT8_MAX) return false;
  if (*given >= 0) settings.*Field = static_cast<int>(*given);
  return true;
}

using View = std::string_view;
constexpr std::array kVariables{
    Variable{"RINGFENCE_BACKEND", "auto, gpu or host", "auto",
             "Where ranks run; auto takes a GPU if there is one",
             [](View v, Settings& s) { return choose(v, {"auto", "gpu", "host"}, s.backend); }},
    Variable{"RINGFENCE_ALGO", "auto, ring, tree or direct", "auto", "Forces an algorithm",
             [](View v, Settings& s) {
               return choose(v, {"auto", "ring", "tree", "direct"}, s.algorithm);
             }},
    Variable{"RINGFENCE_TIMEOUT", "seconds, from 0.001 to 10000000", "1800",
             "The longest wait for a peer",
             [](View v, Settings& s) {
               return read_number(v, 1e-3, kMaxTimeoutSeconds, s.timeout_seconds);
             }},
    Variable{"RINGFENCE_LOG", "off, warn, info or debug", "off", "What is written to stderr",
             [](View v, Settings& s) {
               return choose(v, {"off", "warn", "info", "debug"}, s.log_level.emplace());
             }},
    Variable{"RINGFENCE_REPRODUCIBLE", "0 or 1", "0",
             "Rounds once, so that a result doesn't depend on message size",
             [](View v, Settings& s) { return choose(v, {"0", "1"}, s.reproducible); }},
    Variable{"RINGFENCE_P2P", "0 or 1", "1", "0 sends GPU traffic through shared host memory",
             [](View v, Settings& s) { return choose(v, {"0", "1"}, s.peer_mapping); }},
    Variable{"RINGFENCE_P2P_SOCKETS", "0 or 1", "0", "1 maps PCIe peers on another CPU socket too",
             [](View v, Settings& s) { return choose(v, {"0", "1"}, s.maps_across_sockets); }},
    Variable{"RINGFENCE_MAX_BLOCKS", "1 to 64", "by GPU", "The most GPU blocks that one call uses",
             [](View v, Settings& s) { return read_number(v, 1, kMaxBlocks, s.max_blocks); }},
    Variable{"RINGFENCE_SOCKET_IFNAME", "name prefixes such as eth,ib; ^ excludes, = is exact",
             "all", "The network interfaces to use", keep_text<&Settings::interfaces>},
    Variable{"RINGFENCE_IB_DISABLE", "0 or 1", "0", "1 keeps traffic off InfiniBand and RoCE",
             parse_ib_disable, "NCCL_IB_DISABLE"},
    Variable{"RINGFENCE_IB_HCA",
             "name prefixes and ports such as mlx5_0:1,mlx5_1; ^ excludes, = is exact", "all",
             "The RDMA ports to choose from", parse_ib_hca, "NCCL_IB_HCA"},
    Variable{"RINGFENCE_IB_GID_INDEX", "0 to 255, or auto or -1", "auto", "The GID that RoCE uses",
             byte_or_automatic<&Settings::ib_gid_index>, "NCCL_IB_GID_INDEX"},
    Variable{"RINGFENCE_IB_TC", "0 to 255, or auto or -1", "auto",
             "The traffic class of RDMA packets", byte_or_automatic<&Settings::ib_traffic_class>,
             "NCCL_IB_TC"},
    Variable{"RINGFENCE_GPU_DIRECT", "0 or 1", "1",
             "0 stages GPU traffic between nodes in host memory",
             [](View v, Settings& s) { return choose(v, {"0", "1"}, s.gpu_direct); }},
    Variable{"RINGFENCE_NODE_SIZES", "rank counts from 1 to 64, such as 3,1; the last repeats",
             "none", "Splits a machine into nodes, which then talk through UCX", parse_node_sizes},
    Variable{"RINGFENCE_TOPOLOGY", "a path", "none",
             "An hwloc XML file that stands in for the machine",
             keep_text<&Settings::topology_file>},
    Variable{"RINGFENCE_TUNING", "a path", "none", "A file from `ringfence tune`",
             keep_text<&Settings::tuning_file>},
    Variable{"RINGFENCE_DUMP_DIR", "a directory", "none",
             "Where a failed rank writes its flight recorder, as JSON",
             keep_text<&Settings::dump_directory>},
    Variable{"RINGFENCE_KNOBS", "name=number pairs, separated by commas", "none",
             "For Ringfence's own tests and tuning; the names may change", parse_knobs},
};

void require_range(const char* field, int value, int least, int most) {
  if (value < least || value > most) {
    fail(rfInvalidArgument, "config.{} is {}; use {} to {}", field, value, least, most);
  }
}

}  // namespace

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only read
  return trimmed(value == nullptr ? "" : value);
}

const char* Variable::spelling() const {
  const bool hidden = alias == nullptr || !environment_value(name).empty();
  return hidden || environment_value(alias).empty() ? name : alias;
}

std::string Variable::read(Settings& settings) const {
  const std::string_view value = environment_value(spelling());
  if (value.empty() || parse(value, settings)) return {};
  return parse == parse_knobs ? read_knobs(value, settings.knobs) : values;
}

std::span<const Variable> variables() { return kVariables; }

rfConfig_t whole_config(const rfConfig_t* config) {
  rfConfig_t whole = RF_CONFIG_INITIALIZER;
  if (config == nullptr) return whole;
  if (config->size < kFirstConfigSize || config->size > kMaxConfigSize) {
    fail(rfInvalidArgument, "config.size is {}; start from RF_CONFIG_INITIALIZER", config->size);
  }
  std::memcpy(&whole, config, std::min(config->size, sizeof whole));
  const std::span bytes(reinterpret_cast<const char*>(config), config->size);
  const std::span unknown = bytes.subspan(std::min(offsetof(rfConfig_t, reserved2), bytes.size()));
  if (whole.reserved != 0 || std::ranges::any_of(unknown, [](char byte) { return byte != 0; })) {
    fail(rfUnsupported, "config sets a field that this version doesn't have; upgrade Ringfence");
  }
  whole.size = sizeof whole;
  return whole;
}

uint64_t Settings::knob(std::string_view key, uint64_t otherwise) const {
  const auto found = knobs.find(key);
  return found == knobs.end() ? otherwise : found->second;
}

Settings Settings::load(const rfConfig_t* config) {
  Settings settings;
  for (const Variable& variable : kVariables) {
    if (const std::string advice = variable.read(settings); !advice.empty()) {
      const char* name = variable.spelling();
      fail(rfInvalidArgument, "{} is \"{:.200}\"; use {}", name, environment_value(name), advice);
    }
  }
  override_log_level(settings.log_level);
  settings.apply(config);
  return settings;
}

Settings Settings::with_tuning(const rfConfig_t* config) {
  Settings settings = load(config);
  if (!settings.tuning_file.empty()) settings.tuning = read_tuning_file(settings.tuning_file);
  return settings;
}

void Settings::apply(const rfConfig_t* config) {
  const rfConfig_t given = whole_config(config);
  require_range("backend", given.backend, rfBackendAuto, rfBackendHost);
  require_range("algorithm", given.algorithm, rfAlgoAuto, rfAlgoDirect);
  require_range("reproducible", given.reproducible, -1, 1);
  require_range("maxBlocks", given.maxBlocks, 0, kMaxBlocks);
  require_range("nonBlocking", given.nonBlocking, 0, 1);
  require_range("peerToPeer", given.peerToPeer, -1, 1);
  const bool timeout_fits = given.timeoutSeconds >= 0 && given.timeoutSeconds <= kMaxTimeoutSeconds;
  if (!timeout_fits) {
    fail(rfInvalidArgument, "config.timeoutSeconds is {}; use 0 to {}", given.timeoutSeconds,
         kMaxTimeoutSeconds);
  }
  if (given.backend != rfBackendAuto) backend = given.backend;
  if (given.algorithm != rfAlgoAuto) algorithm = given.algorithm;
  if (given.reproducible != 0) reproducible = given.reproducible > 0;
  if (given.peerToPeer != 0) peer_mapping = given.peerToPeer > 0;
  if (given.maxBlocks != 0) max_blocks = given.maxBlocks;
  if (given.timeoutSeconds != 0) timeout_seconds = given.timeoutSeconds;
  if (given.interfaces != nullptr) interfaces = given.interfaces;
}

}  // namespace rf
