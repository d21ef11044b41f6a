#include "comm/recorder.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/deadline.hpp"

namespace rf {

namespace {

constexpr size_t kMostLines = 8;
/// In place of a number: the call that the entry once held is lost.
constexpr uint64_t kTakenBack = UINT64_MAX;

/// The stalled calls of this process, since one on another communicator may be why a rank is late.
struct Waits {
  struct Wait {
    uint64_t communicator;
    int rank;
    std::string what;
    Clock::time_point when;
  };
  pid_t process = ::getpid();
  std::mutex mutex;
  std::map<const Recorder*, Wait> all;

  /// Long enough for one that has just timed out too.
  void forget_old() {
    const Clock::time_point oldest = Clock::now() - std::chrono::seconds(1);
    std::erase_if(all, [&](const auto& entry) { return entry.second.when < oldest; });
  }
};

/// Never destroyed: threads may outlive main. A forked child gets its own, with a free lock.
Waits& process_waits() {
  static std::atomic<Waits*> current{new Waits};
  Waits* known = current;
  if (known->process == ::getpid()) return *known;
  auto fresh = std::make_unique<Waits>();
  return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

std::string describe_waits(const Recorder* own, uint64_t communicator) {
  Waits& waits = process_waits();
  const std::scoped_lock lock(waits.mutex);
  waits.forget_old();
  std::string elsewhere;
  for (size_t shown = 0; const auto& [recorder, wait] : waits.all) {
    if (wait.communicator == communicator || ++shown > 3) continue;
    elsewhere += text("{}as rank {} of communicator {:016x} in {}", shown > 1 ? ", and " : "",
                      wait.rank, wait.communicator, wait.what);
  }
  const auto here = waits.all.find(own);
  if (here == waits.all.end()) return elsewhere;
  return text("here in {}{}{}", here->second.what, elsewhere.empty() ? "" : ", and ", elsewhere);
}

std::string describe_last(const Record& record) {
  if (record.calls.empty()) return "none yet";
  const auto& [number, signature] = record.calls.back();
  return describe(signature, number, signature.root());
}

/// The ranks that wait elsewhere come first, and without one there is nothing to add.
std::string summarize_waits(const std::map<int, Record>& records) {
  std::vector<std::pair<int, std::string>> waits;
  for (const auto& [rank, record] : records) {
    if (!record.waits.empty()) waits.emplace_back(rank, record.waits);
  }
  const auto only_here = std::ranges::stable_partition(
      waits, [](const auto& wait) { return wait.second.find("as rank ") != std::string::npos; });
  if (only_here.size() == waits.size()) return {};
  std::string summary = "\nwaits, which deadlock if ranks use communicators in different orders:";
  for (const auto& [rank, what] : std::span(waits).first(std::min(waits.size(), kMostLines))) {
    summary += text("\n  rank {}'s process: {}", rank, what);
  }
  return summary;
}

}  // namespace

void Recorder::add(const RecordedCall& call) {
  const uint64_t added = added_.load(std::memory_order_relaxed);
  auto& entry = calls_[added % kCalls];
  entry[0].store(call.number, std::memory_order_relaxed);
  entry[1].store(call.signature.count, std::memory_order_relaxed);
  entry[2].store(call.signature.kind, std::memory_order_relaxed);
  if (call.number != 0) collectives_.store(call.number, std::memory_order_relaxed);
  added_.store(added + 1, std::memory_order_release);  // pairs with `read`
}

void Recorder::take_back(uint64_t calls, uint64_t collectives) {
  const uint64_t added = added_.load(std::memory_order_relaxed);
  for (uint64_t i = added - std::min<uint64_t>(calls, kCalls); i < added; ++i) {
    calls_[i % kCalls][0].store(kTakenBack, std::memory_order_relaxed);
  }
  collectives_.store(collectives, std::memory_order_relaxed);
  added_.store(added - calls, std::memory_order_release);  // pairs with `read`
}

void Recorder::note_wait(uint64_t communicator, int rank, const std::string& what) const {
  Waits& waits = process_waits();
  const std::scoped_lock lock(waits.mutex);
  waits.forget_old();
  waits.all[this] = {communicator, rank, what, Clock::now()};
}

Record Recorder::read(uint64_t communicator) const {
  const uint64_t added = added_.load(std::memory_order_acquire);
  Record record{{}, describe_waits(this, communicator)};
  for (uint64_t i = added - std::min<uint64_t>(added, kCalls); i < added; ++i) {
    const auto& entry = calls_[i % kCalls];
    const uint64_t number = entry[0];
    if (number != kTakenBack) record.calls.push_back({number, {entry[1], entry[2]}});
  }
  return record;
}

std::string summarize(const std::map<int, Record>& records, std::span<const int> silent) {
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (const auto& [rank, record] : records) {
    const std::string last = describe_last(record);
    auto group = std::ranges::find(groups, last, &decltype(groups)::value_type::first);
    if (group == groups.end()) group = groups.insert(group, {last, {}});
    group->second.push_back(rank);
  }
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.second.size(); });
  std::string summary = "last calls:";
  for (size_t i = 0; i < std::min(groups.size(), kMostLines); ++i) {
    summary += text("\n  {}: {}", rank_list(groups[i].second), groups[i].first);
  }
  if (groups.size() > kMostLines) summary += text("\n  and {} more", groups.size() - kMostLines);
  if (!silent.empty()) summary += text("\n  {}: no answer (stopped or cut off)", rank_list(silent));
  return summary + summarize_waits(records);
}

}  // namespace rf
