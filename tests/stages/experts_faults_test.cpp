// What dispatch and combine refuse. Layer's arrays check that nothing is written out of bounds.
#include <cmath>

#include "stages/layer.hpp"

namespace rf::test {
namespace {

RF_SUITE(ExpertFaults, fault_setups());
RF_SUITE(SignalsAndExperts, signal_setups());

constexpr rfExpertsConfig_t kSmall{sizeof kSmall, 12, 2, 24, 6, 0};

/// Every rank has all its tokens, and sends the first two to the first and the last expert.
Tokens full_batch(int ranks, uint64_t seed = 0) {
  Tokens batch(kSmall, ranks, rfBfloat16, Tokens::Routing::OneExpert, seed);
  for (Doubles& indices : batch.indices) {
    for (size_t slot = 0; slot < indices.size(); ++slot)
      indices[slot] = static_cast<double>(slot * 11 % 12);
  }
  return batch;
}

struct Scene {
  explicit Scene(Rank& rank)
      : me(rank),
        comm(rank),
        experts(comm, kSmall),
        batch(full_batch(rank.size)),
        layer(comm.members()[0], batch, rfInt64) {
    require(outcome(me, comm.get(), layer.dispatch(experts[0])), "the first dispatch");
    layer.run_experts(batch);
    me.meet();
  }

  /// The last rank is the culprit.
  void expect(rfResult_t result, rfResult_t code, const Facts& facts) {
    expect_failure(me, comm.get(), result, me.size - 1, code, facts);
    for (const Array* array :
         {&layer.received, &layer.received_weights, &layer.handle, &layer.output})
      (void)array->read();
  }

  Rank& me;
  Comm comm;
  TestExperts experts;
  Tokens batch;
  Layer layer;
};

/// The last rank makes its call after `spoil`.
void expect_refused(Rank& me, rfResult_t (Layer::*call)(rfExperts_t, int) const, rfResult_t code,
                    const Facts& facts, const std::function<void(Scene&)>& spoil) {
  SCOPED_TRACE(facts[0]);
  Scene scene(me);
  if (is_last(me)) spoil(scene);
  scene.expect((scene.layer.*call)(scene.experts[0], RF_HALF_BOTH), code, facts);
}

TEST_P(ExpertFaults, AnIndexOutOfRangeNamesItsRankAndTokenAndLeavesNoCounts) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    for (const double index : {12.0, -2.0, 0x1p32}) {
      Scene scene(me);
      scene.batch.indices.back()[7] = index;
      scene.layer.load(scene.batch);
      scene.expect(scene.layer.dispatch(scene.experts[0]), rfInvalidArgument,
                   {text("token 3 names expert {:.0f}; use 0 to 11", index)});
      EXPECT_TRUE(is_last(me) || names_rank(rfGetLastError(scene.comm.get()), me.size - 1));
      EXPECT_EQ(scene.layer.counts.read(), Doubles(scene.layer.info.localExperts));
    }
  });
}

TEST_P(ExpertFaults, ADispatchThatDoesNotFitIsRefused) {
  run([](Rank& me) {
    const auto dispatch = &Layer::dispatch;
    expect_refused(me, dispatch, rfInvalidArgument, {"tokens is 7", "from token 6 on"},
                   [](Scene& s) { s.layer.out.tokens = 7; });
    expect_refused(me, dispatch, rfInvalidBuffer, {"'s token", "but the output has 1 rows"},
                   [](Scene& s) {
                     s.layer.out.rows = 1;
                     s.layer.received = {s.me, s.layer.received.data<std::byte>(), rfBfloat16,
                                         static_cast<size_t>(kSmall.hidden)};
                   });
    expect_refused(me, dispatch, rfInvalidBuffer, {"counts needs", "it is null"},
                   [](Scene& s) { s.layer.out.counts = nullptr; });
    expect_refused(me, dispatch, rfInvalidBuffer, {"input and output overlap"},
                   [](Scene& s) { s.layer.out.output = s.layer.input.data(); });
    expect_refused(me, dispatch, rfInvalidArgument, {"indexType is float32"},
                   [](Scene& s) { s.layer.out.indexType = rfFloat32; });
    expect_refused(me, dispatch, rfInvalidArgument, {"args->size is 0"},
                   [](Scene& s) { s.layer.out.size = 0; });
    expect_refused(me, dispatch, rfMismatch, {"Dispatch #2 (float16, on the", "(bfloat16, on the"},
                   [](Scene& s) { s.layer.out.datatype = rfFloat16; });
  });
}

TEST_P(ExpertFaults, AHandleThatIsNotThatDispatchsIsRefused) {
  run([](Rank& me) {
    const auto combine = &Layer::combine;
    expect_refused(me, combine, rfInvalidHandle, {"doesn't hold a dispatch of these experts"},
                   [](Scene& s) { s.layer.handle.write(Doubles(8)); });
    expect_refused(me, combine, rfInvalidHandle, {"doesn't hold a dispatch"}, [](Scene& s) {
      Doubles bytes = s.layer.handle.read();
      std::fill(bytes.begin() + 24, bytes.end(), 0x7f);  // all but its header
      s.layer.handle.write(bytes);
    });
    expect_refused(me, combine, rfInvalidArgument,
                   {"tokens is 5, but the handle's dispatch sent 6"},
                   [](Scene& s) { s.layer.back.tokens = 5; });
    expect_refused(me, combine, rfInvalidArgument,
                   {"rows is 1, but the handle's dispatch received"},
                   [](Scene& s) { s.layer.back.rows = 1; });
  });
}

TEST_P(ExpertFaults, AStaleHandleNamesTheRankAndTheTokenAndLeavesNaN) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Scene scene(me);
    const Doubles old = scene.layer.handle.read();
    require(outcome(me, scene.comm.get(), scene.layer.dispatch(scene.experts[0])),
            "the second dispatch");
    if (is_last(me)) scene.layer.handle.write(old);
    me.meet();
    expect_failure(
        me, scene.comm.get(), scene.layer.combine(scene.experts[0]), -1, rfMismatch,
        {"a handle is stale: for token", "of exchange 1", "of exchange 2", "returned a row"});
    EXPECT_TRUE(std::isnan(scene.layer.output.read()[0]));
  });
}

TEST_P(ExpertFaults, HalvesOutOfTurnAreRefused) {
  run([](Rank& me) {
    expect_refused(
        me, &Layer::combine, rfInvalidUsage, {"still lacked its receive half"},
        [](Scene& s) { require(s.layer.dispatch(s.experts[0], RF_HALF_SEND), "the send half"); });
    Scene scene(me);
    scene.expect(scene.layer.dispatch(scene.experts[0], is_last(me) ? RF_HALF_RECV : RF_HALF_BOTH),
                 rfInvalidUsage, {"doesn't follow a send half"});
  });
}

TEST_P(ExpertFaults, AReceiveHalfWithOtherTokensThanItsSendHalfIsRefused) {
  run([](Rank& me) {
    Scene scene(me);
    if (is_last(me)) scene.layer.out.tokens = 3;
    require(scene.layer.dispatch(scene.experts[0], RF_HALF_SEND), "the send half");
    me.meet();
    scene.layer.out.tokens = kSmall.maxTokens;
    scene.expect(scene.layer.dispatch(scene.experts[0], RF_HALF_RECV), rfInvalidUsage,
                 {"doesn't follow a send half of the same call, type and tokens"});
  });
}

TEST_P(ExpertFaults, DestroyedExpertsAreRefused) {
  run([](Rank& me) {
    Scene scene(me);
    rfExperts_t old = scene.experts[0];
    scene.experts.destroy();
    me.meet();
    EXPECT_EQ(rfExpertsDestroy(scene.comm.get(), old), rfInvalidHandle);
    scene.expect(is_last(me) ? scene.layer.combine(old) : rfSuccess, rfInvalidHandle,
                 {"were destroyed"});
  });
}

TEST_P(ExpertFaults, ASetUpThatDiffersOrIsOutOfRangeFailsOnAllAndHarmsNothing) {
  run([](Rank& me) {
    Comm comm(me);
    const auto create = [&](int rfExpertsConfig_t::* field, int value) {
      rfExpertsConfig_t config = kSmall;
      if (is_last(me)) config.*field = value;
      rfExperts_t experts = nullptr;
      return rfExpertsCreate(comm.get(), &config, &experts);
    };
    const rfResult_t refused = is_last(me) ? rfInvalidArgument : rfRemoteError;
    expect_error(
        create(&rfExpertsConfig_t::topK, 3), rfMismatch, nullptr,
        {"rank 0 has 12 experts, top 2", text("rank {} has 12 experts, top 3", me.size - 1)});
    expect_error(create(&rfExpertsConfig_t::topK, 33), refused, nullptr,
                 {"topK is 33; use 1 to 32"});
    expect_error(create(&rfExpertsConfig_t::experts, 0), refused, nullptr,
                 {"experts is 0; use 1 to 4096"});
    expect_error(create(&rfExpertsConfig_t::maxTokens, INT32_MAX), refused, nullptr,
                 {"maxTokens is"});
    const TestExperts experts(comm, kSmall);
    const Tokens batch = full_batch(me.size);
    const Layer layer(comm.members()[0], batch);
    require(layer.dispatch(experts[0]), "rfDispatch");
    layer.run_experts(batch);
  });
}

TEST_P(SignalsAndExperts, ADeadPeerFailsTheCallAndIsNamed) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    Scene scene(me);
    if (is_last(me)) die(me);
    EXPECT_EQ(outcome(me, scene.comm.get(), scene.layer.combine(scene.experts[0])), rfRemoteError);
    EXPECT_TRUE(names_rank(rfGetLastError(scene.comm.get()), me.size - 1))
        << rfGetLastError(scene.comm.get());
    EXPECT_TRUE(std::isnan(scene.layer.output.read().back()));
    expect_shrink_recovers(me, scene.comm.get(), me.size - 1);
  });
}

}  // namespace
}  // namespace rf::test
