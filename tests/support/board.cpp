#include "support/board.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <new>
#include <span>
#include <thread>

namespace rf::test {
namespace {

void ring(std::atomic<uint32_t>& doorbell) {
  ++doorbell;
  syscall(SYS_futex, &doorbell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace

void Board::meet(int first, int count, int ranks) {
  ++progress;
  uint64_t meeting = 0;
  for (Seat& seat : std::span(seats).subspan(first, count)) meeting = ++seat.meetings;
  const auto complete = [&] {
    return std::ranges::all_of(std::span(seats).first(ranks), [&](const Seat& seat) {
      return seat.absent || seat.meetings >= meeting;
    });
  };
  if (complete()) ring(doorbell);
  for (uint32_t seen = doorbell; !complete(); seen = doorbell) {
    syscall(SYS_futex, &doorbell, FUTEX_WAIT, seen, nullptr, nullptr, 0);
  }
}

void Board::excuse(int rank) {
  seats.at(rank).absent = true;
  ring(doorbell);
}

Board& board() {
  static Board* const mapped = [] {
    void* memory =
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return new (memory) Board;
  }();
  return *mapped;
}

int64_t milliseconds_now() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

void sleep_milliseconds(int64_t milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

}  // namespace rf::test
