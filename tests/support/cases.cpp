#include "support/cases.hpp"

#include <algorithm>
#include <bit>

namespace rf::test {

Cases::Cases(int ranks, uint64_t seed)
    : random(mix(options().seed, mix(seed, ranks))), ranks_(ranks) {}

Call Cases::make(Kind kind, rfDataType_t type, Operator op, size_t count) {
  return {.kind = kind,
          .type = type,
          .op = op,
          .count = count,
          .root = random.below(ranks_),
          .peer = random.below(ranks_),
          .in_place = random.pick({InPlace::No, InPlace::Yes, InPlace::ByRank}),
          .memory = random.pick(
              {Memory::Plain, Memory::Plain, Memory::Library, Memory::Registered, Memory::ByRank}),
          .offsets = random.one_in(2),
          .data = random.pick({Data::Exact, Data::Rough}),
          .seed = random.next() % 1'000'000'000};
}

size_t Cases::count_for(Kind kind, rfDataType_t type, size_t bytes) const {
  const bool per_rank =
      kind == Kind::ReduceScatter || (kind >= Kind::AllGather && kind <= Kind::Scatter);
  return std::max<size_t>(1, bytes / format_of(type).bytes / (per_rank ? ranks_ : 1));
}

Call Cases::sized(Kind kind, size_t bytes) {
  const rfDataType_t type = random.pick(kFormats).type;
  const Operator op = random.pick(kOperators);
  Call call = make(kind, type, op, count_for(kind, type, bytes));
  // Results that may round are compared one by one, which is slow.
  if (call.count > 20'000) call.data = Data::Exact;
  return call;
}

Call Cases::any(size_t most_bytes) {
  const Kind kind = random.one_in(4) ? Kind::AllReduce : random.below(Kind::Transfer);
  const size_t limit = most_bytes >> random.below(std::bit_width(most_bytes) - 3);
  Call call = sized(kind, random.below(limit));
  if (random.one_in(40)) call.count = 0;
  return call;
}

std::vector<Call> Cases::many(size_t calls, size_t most_bytes) {
  std::vector<Call> made(calls);
  std::ranges::generate(made, [&] { return any(most_bytes); });
  return made;
}

std::vector<Call> sampler(int ranks, size_t bytes) {
  Cases cases(ranks, bytes);
  std::vector<Call> calls;
  for (int kind = 0; kind <= static_cast<int>(Kind::Shift); ++kind) {
    calls.push_back(cases.sized(static_cast<Kind>(kind), bytes));
    calls.back().memory = static_cast<Memory>(kind % 4);
    calls.back().data = Data::Exact;
  }
  return calls;
}

}  // namespace rf::test
