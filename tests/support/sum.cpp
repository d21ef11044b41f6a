#include "support/sum.hpp"

#include <stdexcept>
#include <vector>

#include "base/text.hpp"

namespace rf::test {
namespace {

/// Rank r brings r + 1 times this.
uint32_t unit(size_t index, uint32_t salt) { return (index + 1) * 2654435761U + salt; }

}  // namespace

void Sum::load() const {
  const auto factor = static_cast<uint32_t>(info.rank + 1);
  std::vector<uint32_t> elements(count);
  for (size_t i = 0; i < count; ++i) elements[i] = unit(i, salt) * factor;
  rank.copy(send, elements.data(), count * sizeof(uint32_t));
}

rfResult_t Sum::call() const {
  return outcome(rank, comm, rfAllReduce(send, recv, count, rfInt32, rfSum, comm, rank.stream()));
}

std::string Sum::verdict() const {
  const auto factor = static_cast<uint32_t>(info.ranks * (info.ranks + 1) / 2);
  std::vector<uint32_t> elements(count);
  rank.copy(elements.data(), recv, count * sizeof(uint32_t));
  for (size_t i = 0; i < count; ++i) {
    if (elements[i] == unit(i, salt) * factor) continue;
    return text("element {} of a sum of {} x int32 is {:#x}, not {:#x}", i, count, elements[i],
                unit(i, salt) * factor);
  }
  return "";
}

void Sum::check() const {
  load();
  require(call(), text("a sum of {} x int32", count), comm);
  if (const std::string wrong = verdict(); !wrong.empty()) throw std::runtime_error(wrong);
}

Sum sum_in_arena(const Rank& rank, rfComm_t comm, size_t count, Memory memory) {
  std::byte* const arena = rank.arena(memory);
  return {rank, comm, arena, arena + kArenaBytes / 2, count};
}

rfResult_t outcome(const Rank& rank, rfComm_t comm, rfResult_t result) {
  ++board().progress;
  rank.synchronize();
  return result == rfSuccess ? async_error(comm) : result;
}

}  // namespace rf::test
