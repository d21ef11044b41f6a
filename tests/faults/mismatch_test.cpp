// Ranks that don't make the same call.
#include "faults/faults.hpp"

namespace rf::test {
namespace {

RF_SUITE(Mismatch, fault_setups());

/// The last rank makes the calls `odd`, and the others `usual`.
void expect_mismatch_among(Rank& me, const std::vector<Call>& usual, const std::vector<Call>& odd,
                           const Facts& facts, size_t group_size = 1) {
  SCOPED_TRACE(usual.back().describe() + " against " + odd.back().describe());
  Comm comm(me);
  sum_in_arena(me, comm.get(), 10).check();
  Batch batch(comm, is_last(me) ? odd : usual);
  me.meet();
  rfResult_t result = rfSuccess;
  for (size_t first = 0; first < batch.size() && result == rfSuccess; first += group_size) {
    if (group_size > 1) rfGroupStart();
    for (size_t call = first; call < first + group_size; ++call) result = batch.try_issue(call);
    if (group_size > 1) result = rfGroupEnd();
  }
  expect_error(failure(me, comm.get(), result), rfMismatch, comm.get(), facts);
  const std::string message = rfGetLastError(comm.get());
  EXPECT_TRUE(is_last(me) || names_rank(message, me.size - 1)) << message;
  me.meet();
  batch.verify_guards();
}

void expect_mismatch(Rank& me, const Call& usual, const Call& odd, const Facts& facts) {
  expect_mismatch_among(me, {usual}, {odd}, facts);
}

TEST_P(Mismatch, DifferentCountsShowBothCalls) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    expect_mismatch(me, {.count = 1024}, {.count = 1022},
                    {"AllReduce #2 (1024 x float32, sum)", "AllReduce #2 (1022 x float32, sum)"});
    expect_mismatch(me, {.count = 5}, {.count = 0}, {"(5 x float32", "(0 x float32"});
  });
}

TEST_P(Mismatch, CountsSoDifferentThatThePathsDifferShowBothCalls) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    for (const Memory memory : {Memory::Plain, Memory::Library}) {
      const Call small{.count = 2, .memory = memory};
      const Call large{.count = 600'000, .memory = memory};
      expect_mismatch(me, small, large, {"(2 x float32", "(600000 x float32"});
      expect_mismatch(me, large, small, {"(2 x float32", "(600000 x float32"});
    }
    // With zero-copy, a rank that trusted its own count would write past its peers' buffers.
    expect_mismatch(me, {.count = 500'000, .memory = Memory::Library},
                    {.count = 500'032, .memory = Memory::Library}, {"(500000 x", "(500032 x"});
  });
}

TEST_P(Mismatch, DifferentTypesOperatorsRootsOrCollectivesShowBothCalls) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    expect_mismatch(me, {.count = 64}, {.type = rfInt32, .count = 64}, {"x float32", "x int32"});
    expect_mismatch(me, {.count = 64}, {.op = Operator::Max, .count = 64}, {"sum)", "max)"});
    expect_mismatch(me, {.kind = Kind::Broadcast, .count = 64, .root = 0},
                    {.kind = Kind::Broadcast, .count = 64, .root = 1}, {"root 0", "root 1"});
    expect_mismatch(me, {.kind = Kind::Reduce, .count = 64, .root = 1},
                    {.kind = Kind::Reduce, .count = 64, .root = 0}, {"root 0", "root 1"});
    expect_mismatch(me, {.count = 64}, {.kind = Kind::AllGather, .count = 64},
                    {"AllReduce", "AllGather"});
    expect_mismatch(me, {.kind = Kind::Barrier}, {.count = 64}, {"AllReduce", "Barrier"});
    expect_mismatch(me, {.kind = Kind::AlltoAllv, .count = 9}, {.kind = Kind::AlltoAll, .count = 9},
                    {"AlltoAllv #2", "AlltoAll #2"});
    expect_mismatch(me, {.kind = Kind::Gather, .count = 9, .root = 0},
                    {.kind = Kind::Gather, .count = 9, .root = me.size - 1}, {"Gather", "root 0"});
  });
}

TEST_P(Mismatch, TwoSwappedCallsShowBothAloneOrInAGroup) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const Call same{.count = 7};
    const Call first{.count = 100};
    const Call second{.kind = Kind::Broadcast, .count = 100};
    for (const size_t group_size : {1, 3}) {
      expect_mismatch_among(me, {same, first, second}, {same, second, first},
                            {"AllReduce #3", "Broadcast #3"}, group_size);
    }
  });
}

TEST_P(Mismatch, ACallAfterALongGroupKeepsItsNumber) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const std::vector usual(20, Call{.count = 300});
    std::vector odd = usual;
    odd[16].count = 301;
    expect_mismatch_among(me, usual, odd, {"#18 (300 x", "#18 (301 x"}, 10);
  });
}

TEST_P(Mismatch, ASendThatMeetsAnotherReceiveFailsBothEnds) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const int last = me.size - 1;
    for (const auto& [count, type] :
         {std::pair(4, rfInt32), std::pair(16, rfInt32), std::pair(8, rfFloat32)}) {
      Comm comm(me);
      Call call{.kind = Kind::Transfer, .type = rfInt32, .count = 8, .root = 0, .peer = last};
      if (is_last(me)) call.count = count;
      if (is_last(me)) call.type = type;
      Batch batch(comm, std::vector{call});
      me.meet();
      if (me.id == 0 || is_last(me)) {
        rfResult_t result = outcome(me, comm.get(), batch.try_issue(0));
        // A buffered send may end before its receive begins, and then the receiver tells of it.
        for (int waits = 0; me.id == 0 && result == rfSuccess && waits < 5'000; ++waits) {
          sleep_milliseconds(1);
          result = async_error(comm.get());
        }
        expect_error(result, rfMismatch, comm.get(),
                     {"Send", "Recv", "8 x int32", text("{} x {}", count, format_of(type).name)});
      }
      me.meet();
      batch.verify_guards();
      EXPECT_NE(sum_in_arena(me, comm.get(), 1).call(), rfSuccess);
      me.meet();
    }
  });
}

TEST_P(Mismatch, ASendToSelfWithoutItsReceiveIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto send = [&](rfComm_t comm) {
      return rfSend(me.arena(), 8, rfInt32, me.id, comm, me.stream());
    };
    expect_refusal(me, {send, {"itself"}, rfInvalidUsage});
  });
}

TEST_P(Mismatch, AlltoAllvCountsThatDisagreeFailBothEnds) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    for (const size_t expected : {7, 0}) {
      const Comm comm(me);
      const std::vector<size_t> sent(me.size, 8);
      std::vector<size_t> received = sent;
      if (is_last(me)) received[0] = expected;
      std::vector<size_t> starts(me.size);
      for (int rank = 0; rank < me.size; ++rank) starts[rank] = size_t{8} * rank;
      me.meet();
      const rfResult_t result =
          outcome(me, comm.get(),
                  rfAlltoAllv(me.arena(), sent.data(), starts.data(), me.arena() + kArenaBytes / 2,
                              received.data(), starts.data(), rfInt32, comm.get(), me.stream()));
      if (me.id == 0 || is_last(me)) {
        expect_error(result, rfMismatch, comm.get(), {"8 x int32", text("{} x int32", expected)});
      }
      me.meet();
    }
  });
}

}  // namespace
}  // namespace rf::test
