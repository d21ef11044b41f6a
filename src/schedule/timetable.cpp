#include "schedule/timetable.hpp"

#include <algorithm>
#include <utility>

namespace rf {
namespace {

bool share_a_link(const std::vector<Ref>& some, const std::vector<Ref>& others) {
  return std::ranges::any_of(some, [&](const Ref& a) {
    return a.place == Place::Link &&
           std::ranges::any_of(others, [&](const Ref& b) { return a.peer == b.peer; });
  });
}

// Sends and receives stay apart: joined, the send would wait for the receive.
bool copy_alike(const Step& a, const Step& b) {
  return a.action == Action::Copy && b.action == Action::Copy &&
         a.sources.front().place == b.sources.front().place &&
         a.targets.front().place == b.targets.front().place;
}

}  // namespace

void Timetable::add(int64_t tick, Step step) { entries_.push_back({tick, std::move(step)}); }

// A step has a fixed cost, so the copies of a tick become one where no link changes its order.
void Timetable::sort_and_join() {
  std::ranges::stable_sort(entries_, {}, &Entry::tick);
  std::vector<Entry> joined;
  const auto join = [&](const Entry& entry) {
    const Step& step = entry.step;
    for (auto it = joined.rbegin(); it != joined.rend() && it->tick == entry.tick; ++it) {
      Step& host = it->step;
      if (share_a_link(step.sources, host.sources) || share_a_link(step.targets, host.targets)) {
        return false;
      }
      if (copy_alike(step, host)) {
        host.sources.push_back(step.sources.front());
        host.targets.push_back(step.targets.front());
        return true;
      }
    }
    return false;
  };
  for (Entry& entry : entries_) {
    if (!join(entry)) joined.push_back(std::move(entry));
  }
  entries_ = std::move(joined);
}

Schedule Timetable::overlapped(int chunks, int period) && {
  sort_and_join();
  const auto phase = [&](const Entry& entry) { return ((entry.tick % period) + period) % period; };
  // Only the order of a rank's steps matters, so its lags may start from 0.
  const int64_t start = entries_.front().tick - phase(entries_.front());
  for (Entry& entry : entries_) {
    entry.step.lag = static_cast<uint32_t>((entry.tick - start) / period);
  }
  std::ranges::stable_sort(entries_, {}, phase);
  Schedule schedule{.chunks = static_cast<uint32_t>(chunks), .interleave = 1, .steps = {}};
  for (Entry& entry : entries_) schedule.steps.push_back(std::move(entry.step));
  return schedule;
}

Schedule Timetable::one_by_one(int interleave) && {
  sort_and_join();
  Schedule schedule{.chunks = 1, .interleave = static_cast<uint32_t>(interleave), .steps = {}};
  for (Entry& entry : entries_) schedule.steps.push_back(std::move(entry.step));
  return schedule;
}

}  // namespace rf
