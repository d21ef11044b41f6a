#include "base/tuning.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace rf {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kTuningFormat = 1;
constexpr std::streamsize kMostTuningBytes = 1 << 20;

struct Parameter {
  const char* key;
  std::optional<uint64_t> Tuning::* field;
  uint64_t least;
  uint64_t most;
};
constexpr std::array kParameters{Parameter{"blocks", &Tuning::blocks, 1, kMaxBlocks},
                                 Parameter{"packet_limit", &Tuning::packet_limit, 0, 64 << 20},
                                 Parameter{"step_bytes", &Tuning::step_bytes, 1, 1 << 30}};

uint64_t number_at(const Json& object, const char* key, uint64_t least, uint64_t most) {
  const Json& value = object.at(key);
  if (!value.is_number_unsigned() || value < least || value > most) {
    fail(rfInvalidArgument, "\"{}\" must be a whole number from {} to {}", key, least, most);
  }
  return value;
}

uint64_t bound_at(const Json& rule, const char* key) {
  const uint64_t bytes = number_at(rule, key, 0, kMaxBufferBytes);
  if (std::popcount(bytes) > 1) fail(rfInvalidArgument, "\"{}\" must be 0 or a power of two", key);
  return bytes;
}

template <class Enum>
Enum word_at(const Json& object, const char* key, Enum first, Enum last) {
  const std::string word = object.at(key);
  for (auto value = static_cast<int>(first); value <= static_cast<int>(last); ++value) {
    if (equal_but_for_case(word, name(static_cast<Enum>(value)))) return static_cast<Enum>(value);
  }
  fail(rfInvalidArgument, "\"{}\" cannot be \"{:.100}\"", key, word);
}

const Json::array_t& list_at(const Json& object, const char* key) {
  if (!object.at(key).is_array()) fail(rfInvalidArgument, "\"{}\" must be a list", key);
  return object.at(key).get_ref<const Json::array_t&>();
}

Tuning tuning_from(const Json& entry) {
  const auto count = [&](const char* key, uint64_t least) {
    return static_cast<int>(number_at(entry, key, least, kMaxRanks));
  };
  Tuning tuning{{count("ranks", 1), count("nodes", 1), count("gpus", 0), entry.at("peer_to_peer")}};
  for (const auto& [key, field, least, most] : kParameters) {
    if (!entry.at(key).is_null()) tuning.*field = number_at(entry, key, least, most);
  }
  for (const Json& rule : list_at(entry, "algorithms")) {
    tuning.rules.push_back(
        {word_at(rule, "collective", Collective::AllReduce, Collective::ReduceScatter),
         bound_at(rule, "above_bytes"), bound_at(rule, "up_to_bytes"),
         word_at(rule, "algorithm", rfAlgoRing, rfAlgoDirect), rule.at("one_hop")});
  }
  return tuning;
}

TuningFile parse_tuning_file(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string content(kMostTuningBytes + 1, '\0');
  if (!stream.is_open() || stream.read(content.data(), kMostTuningBytes + 1).bad()) {
    throw Error(rfInvalidArgument, std::generic_category().message(errno));
  }
  if (stream.gcount() > kMostTuningBytes) fail(rfInvalidArgument, "it is over 1 MiB");
  content.resize(stream.gcount());
  if (content.find('\0') != std::string::npos) fail(rfInvalidArgument, "it isn't UTF-8 text");
  const Json all = Json::parse(content);
  if (const uint64_t format = number_at(all, "format", 1, INT32_MAX); format != kTuningFormat) {
    fail(rfInvalidArgument, "it has format {}, which needs a later Ringfence", format);
  }
  TuningFile file{all.at("cpu"), all.at("gpu"), {}};
  for (const Json& entry : list_at(all, "communicators"))
    file.tunings.push_back(tuning_from(entry));
  return file;
}

}  // namespace

std::string Tuning::Group::describe() const {
  const auto some = [](int count, const char* noun) {
    return text("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return text("{} on {} in {}{}", some(ranks, "rank"), gpus == 0 ? "CPUs" : some(gpus, "GPU"),
              some(nodes, "node"), peer_mapping ? "" : ", without peer mappings");
}

TuningFile read_tuning_file(const std::string& path) try {
  return parse_tuning_file(path);
} catch (const std::exception& error) {
  fail(rfInvalidArgument, "\"{}\" is no file from `ringfence tune`: {:.300}", path, error.what());
}

std::string tuning_json(const TuningFile& file) {
  Json entries = Json::array();
  for (const Tuning& tuning : file.tunings) {
    Json& entry = entries.emplace_back(Json{{"ranks", tuning.group.ranks},
                                            {"nodes", tuning.group.nodes},
                                            {"gpus", tuning.group.gpus},
                                            {"peer_to_peer", tuning.group.peer_mapping},
                                            {"algorithms", Json::array()}});
    for (const Parameter& parameter : kParameters) {
      const std::optional<uint64_t>& value = tuning.*parameter.field;
      entry[parameter.key] = value ? Json(*value) : Json();
    }
    for (const Tuning::Rule& rule : tuning.rules) {
      entry["algorithms"].push_back({{"collective", name(rule.collective)},
                                     {"above_bytes", rule.above},
                                     {"up_to_bytes", rule.up_to},
                                     {"algorithm", name(rule.algorithm)},
                                     {"one_hop", rule.eager}});
    }
  }
  const Json all{
      {"format", kTuningFormat}, {"cpu", file.cpu}, {"gpu", file.gpu}, {"communicators", entries}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace rf
