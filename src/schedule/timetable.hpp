// Puts steps in an order that cannot deadlock, from times that all ranks work out alike.
//
// Every message is received one tick after it is sent, so both ends of a link see the same order.
// Rounds start `period` ticks apart. If no link then gets more than two messages in a tick, it
// never holds more than two ticks' worth, which is its four slots, and so every tick can complete.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/schedule.hpp"

namespace rf {

static_assert(kSlotsPerLink >= 4);

class Timetable {
 public:
  /// Steps of one tick keep their order, so all ranks must add chunks in the same order.
  void add(int64_t tick, Step step);

  /// Rounds overlap, and a pipeline step is `period` ticks.
  [[nodiscard]] Schedule overlapped(int chunks, int period) &&;
  /// A pipeline step starts when the one before it is over.
  [[nodiscard]] Schedule one_by_one(int interleave) &&;

 private:
  struct Entry {
    int64_t tick;
    Step step;
  };
  void sort_and_join();

  std::vector<Entry> entries_;
};

}  // namespace rf
