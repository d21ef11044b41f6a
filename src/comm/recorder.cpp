#include "comm/recorder.hpp"

#include <algorithm>

namespace rf {

namespace {

std::string describe_last(const Record& record) {
  if (record.empty()) return "none yet";
  const auto& [number, signature] = record.back();
  return describe(signature, number, signature.root());
}

}  // namespace

void Recorder::add(const RecordedCall& call) {
  const uint64_t added = added_.load(std::memory_order_relaxed);
  auto& entry = calls_[added % kCalls];
  entry[0].store(call.number, std::memory_order_relaxed);
  entry[1].store(call.signature.count, std::memory_order_relaxed);
  entry[2].store(call.signature.kind, std::memory_order_relaxed);
  added_.store(added + 1, std::memory_order_release);  // pairs with `read`
}

Record Recorder::read() const {
  const uint64_t added = added_.load(std::memory_order_acquire);
  Record record;
  for (uint64_t i = added - std::min<uint64_t>(added, kCalls); i < added; ++i) {
    const auto& entry = calls_[i % kCalls];
    record.push_back({entry[0], {entry[1], entry[2]}});
  }
  return record;
}

std::string summarize(const std::map<int, Record>& records, std::span<const int> silent) {
  constexpr size_t kMostGroups = 8;
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (const auto& [rank, record] : records) {
    const std::string last = describe_last(record);
    auto group = std::ranges::find(groups, last, &decltype(groups)::value_type::first);
    if (group == groups.end()) group = groups.insert(group, {last, {}});
    group->second.push_back(rank);
  }
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.second.size(); });
  std::string summary = "last calls:";
  for (size_t i = 0; i < std::min(groups.size(), kMostGroups); ++i) {
    summary += text("\n  {}: {}", rank_list(groups[i].second), groups[i].first);
  }
  if (groups.size() > kMostGroups) summary += text("\n  and {} more", groups.size() - kMostGroups);
  if (!silent.empty()) summary += text("\n  {}: no answer (stopped or cut off)", rank_list(silent));
  return summary;
}

}  // namespace rf
