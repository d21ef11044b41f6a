// The flight recorder as JSON. docs/safety.md describes the format.
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "comm/recorder.hpp"

namespace rf {
namespace {

using Json = nlohmann::ordered_json;

Json as_json(const RecordedCall& call) {
  const Signature& signature = call.signature;
  const Collective collective = signature.collective();
  Json json{
      {"call", name(collective)}, {"count", signature.count}, {"type", name(signature.type())}};
  json[call.number == 0 ? "peer" : "number"] = call.number == 0 ? signature.root() : call.number;
  if (collective == Collective::AllReduceRmsNorm)
    json["count"] = signature.rows() * signature.hidden();
  if (reduces(collective) || collective == Collective::AllReduceQuantized)
    json["op"] = name(signature.op());
  if (has_root(collective)) json["root"] = signature.root();
  return json;
}

}  // namespace

void dump_records(const std::string& directory, uint64_t communicator, int rank, const Error& error,
                  const std::map<int, Record>& records, std::span<const int> silent,
                  std::span<const int> lost) {
  Json json{{"format", 1},
            {"communicator", text("{:016x}", communicator)},
            {"rank", rank},
            {"code", static_cast<int>(error.code())},
            {"error", error.what()},
            {"silent", std::vector(silent.begin(), silent.end())},
            {"lost", std::vector(lost.begin(), lost.end())},
            {"ranks", Json::array()}};
  for (const auto& [other, record] : records) {
    Json calls = Json::array();
    for (const RecordedCall& call : record.calls) calls.push_back(as_json(call));
    json["ranks"].push_back({{"rank", other}, {"calls", calls}});
  }
  // Renamed into place, so that a reader never sees half of it.
  const std::string path = text("{}/ringfence-{:016x}-rank{}.json", directory, communicator, rank);
  const std::string draft = path + ".part";
  const std::string content = json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
  std::ofstream file;
  if (fits_in_a_file(content.size())) file.open(draft);
  file << content;
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) {
    (void)std::remove(draft.c_str());
    log(rfLogWarn, "rank {}: cannot write the flight recorder to {}", rank, path);
  }
}

}  // namespace rf
