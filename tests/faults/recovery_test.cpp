// Going on after a failure: agreeing, shrinking, revoking and growing.
#include <unistd.h>

#include <csignal>
#include <thread>

#include "comm/renumber.hpp"
#include "faults/faults.hpp"

namespace rf::test {
namespace {

bool has_three(const Setup& setup) { return setup.ranks > 2; }

RF_SUITE(Recovery, fault_setups());
RF_SUITE(RecoveryOnHosts,
         fault_setups([](const Setup& setup) { return setup.backend == Backend::Host; }));
RF_SUITE(RecoveryOfThree, fault_setups(has_three));
RF_SUITE(SignalsInRecovery, fault_setups([](const Setup& setup) {
           return has_own_processes(setup) && has_three(setup);
         }));
RF_SUITE(SignalsOnManyNodes,
         choose({{Backend::Host, 4, Launch::Processes, "3,1"},
                 {Backend::Host, kSanitized ? 9 : 96, Launch::Processes, "8"}},
                [](const Setup& setup) { return has_own_processes(setup) && has_three(setup); }));

rfComm_t recovered(rfComm_t comm) {
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.timeoutSeconds = options().timeout_seconds;
  rfComm_t handle = nullptr;
  require(rfCommRecover(comm, &handle, &config), "rfCommRecover");
  return handle;
}

void expect_recovery_without(Rank& me, rfComm_t comm, const std::vector<int>& lost) {
  Comm rest(me, recovered(comm));
  EXPECT_EQ(lost_ranks(comm), lost);
  EXPECT_EQ(rest.size(), me.size - std::ssize(lost));
  EXPECT_EQ(rest.members()[0].id,
            me.id - std::ranges::count_if(lost, [&](int rank) { return rank < me.id; }));
  sum_in_arena(me, rest.get(), 1'000).check();
  me.meet();
}

TEST_P(SignalsOnManyNodes, OnlyTheDeadRankIsListedAsLost) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    me.meet();
    if (me.id == 0) die(me);
    EXPECT_EQ(failure(me, comm.get(), sum_in_arena(me, comm.get(), 10).call()), rfRemoteError);
    EXPECT_EQ(lost_ranks(comm.get()), std::vector{0});
    me.meet();
  });
}

// As happens unasked where many ranks share few cores.
TEST_P(SignalsOnManyNodes, ARankThatIsSlowToAnswerIsNotListedAsLost) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    me.meet();
    if (me.id == 0) {
      sleep_milliseconds(100);
      die(me);
    }
    std::jthread waker;
    if (me.id == 1) {
      const pid_t slow = board().seats.at(2).process;
      kill(slow, SIGSTOP);
      waker = std::jthread([slow] {
        sleep_milliseconds(1'500);
        kill(slow, SIGCONT);
      });
    }
    EXPECT_EQ(failure(me, comm.get(), sum_in_arena(me, comm.get(), 10).call()), rfRemoteError);
    EXPECT_EQ(lost_ranks(comm.get()), std::vector{0});
    me.meet();
  });
}

TEST_P(Recovery, AllRanksAgreeOnTheAndOfTheirFlags) {
  run([](Rank& me) {
    const Comm comm(me);
    for (const int common : {0, 0x700, -1 << 20}) {
      int flag = common | 1 << me.id;
      require(rfCommAgree(comm.get(), &flag), "rfCommAgree");
      EXPECT_EQ(flag, common);
    }
    EXPECT_TRUE(lost_ranks(comm.get()).empty());
    sum_in_arena(me, comm.get(), 10).check();
  });
}

TEST_P(Recovery, AfterAMismatchNoRankIsLost) {
  run([](Rank& me) {
    const Comm comm(me);
    EXPECT_EQ(failure(me, comm.get(), sum_in_arena(me, comm.get(), 10 + me.id).call()), rfMismatch);
    expect_recovery_without(me, comm.get(), {});
  });
}

TEST_P(SignalsInRecovery, TheLeadersDeathMeanwhileIsSurvived) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    const Comm comm(me);
    me.meet();
    if (is_last(me)) die(me);
    if (me.id == 0) {
      sleep_milliseconds(100);  // the others have sent it their votes
      die(me);
    }
    expect_recovery_without(me, comm.get(), {0, me.size - 1});
  });
}

TEST_P(RecoveryOfThree, ALeaderThatNeverCallsIsLeftOutAloneAndCannotRejoin) {
  run([](Rank& me) {
    const Comm comm(me, impatient(me.setup));
    if (me.id != 0) return expect_recovery_without(me, comm.get(), {0});
    me.meet();
    rfComm_t alone = nullptr;
    expect_error(rfCommRecover(comm.get(), &alone, nullptr), rfRemoteError, nullptr, {"for lost"});
  });
}

TEST_P(RecoveryOfThree, AShrinkThatFailedCanBeTriedAgain) {
  run([](Rank& me) {
    const Comm comm(me);
    const rfConfig_t config = config_of(me, impatient(me.setup));
    const int last = me.size - 1;
    rfComm_t child = nullptr;
    // The list is wrong, and rank 1 doesn't even try.
    if (!is_last(me) && me.id != 1) {
      expect_error(rfCommShrink(comm.get(), nullptr, 0, &child, &config, 0), rfTimeout, nullptr,
                   {});
    }
    me.meet();
    // It is right, but rank 1 is late.
    if (!is_last(me) && me.id != 1) {
      expect_error(rfCommShrink(comm.get(), &last, 1, &child, &config, 0), rfTimeout, nullptr, {});
    }
    me.meet();
    if (!is_last(me)) expect_shrink_recovers(me, comm.get(), last);
    me.meet();
  });
}

TEST(Renumbering, ChangesRanksAndNoOtherNumber) {
  const std::array numbers{7, 5, 30};
  EXPECT_EQ(renumber("rank 2 waited 1 s for ranks 0, 1 and 2 more; rank 3; rank x", numbers),
            "rank 30 waited 1 s for ranks 7, 5 and 2 more; rank 3; rank x");
}

// The keys turn the ranks round, so rank 0 is the child's last.
TEST_P(SignalsInRecovery, ADeathInASplitFailsEveryParentAndIsNamedByItsNumberThere) {
  RF_NEEDS_SIGNALS();
  for (int tenths = 1; tenths < 10; tenths += by_effort(4, 4, 2, 1)) {
    run([tenths](Rank& me) {
      const Comm comm(me);
      const auto split = [&] {
        rfComm_t child = nullptr;
        const rfResult_t result = rfCommSplit(comm.get(), 0, -me.id, &child, nullptr);
        if (result == rfSuccess) rfCommDestroy(child);
        return result;
      };
      const Clock::time_point start = Clock::now();
      require(split(), "rfCommSplit");
      const std::jthread killer([&, took = Clock::now() - start] {
        if (me.id != 0) return;
        std::this_thread::sleep_for(took * tenths / 10);
        die(me);
      });
      rfResult_t result = rfSuccess;
      while (result == rfSuccess) result = split();
      const std::string message = rfGetLastError(nullptr);
      EXPECT_EQ(result, rfRemoteError) << message;
      EXPECT_TRUE(message.starts_with(text("rank {}: ", me.id)) && names_rank(message, 0))
          << message;
      EXPECT_EQ(async_error(comm.get()), rfRemoteError);
      expect_recovery_without(me, comm.get(), {0});
    });
  }
}

TEST_P(Recovery, ACallersOwnRefusalReachesEveryRank) {
  run([](Rank& me) {
    const Comm comm(me);
    for (const rfResult_t none : {rfSuccess, rfInProgress, static_cast<rfResult_t>(14)}) {
      expect_error(rfCommFail(comm.get(), none, ""), rfInvalidArgument, nullptr, {"no error"});
    }
    expect_error(rfCommFail(comm.get(), rfInvalidBuffer, nullptr), rfInvalidArgument, nullptr,
                 {"reason is null"});
    me.meet();
    if (is_last(me)) require(rfCommFail(comm.get(), rfInvalidBuffer, "{too} short"), "rfCommFail");
    expect_error(failure(me, comm.get(), sum_in_arena(me, comm.get(), 10).call()),
                 is_last(me) ? rfInvalidBuffer : rfRemoteError, comm.get(), {"{too} short"});
    expect_recovery_without(me, comm.get(), {});
  });
}

TEST_P(Recovery, ItsInfoSaysWhetherAFailureHitACall) {
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    sum.check();
    me.meet();
    if (me.id == 0) {
      const std::jthread failer([&] {
        while (info_of(comm.get()).calls < 2) sleep_milliseconds(1);
        sleep_milliseconds(200);
        EXPECT_EQ(rfCommFail(comm.get(), rfInvalidUsage, "enough"), rfSuccess);
      });
      EXPECT_EQ(sum.call(), rfInvalidUsage);
    }
    me.meet();
    while (async_error(comm.get()) == rfSuccess) sleep_milliseconds(1);
    EXPECT_EQ(info_of(comm.get()).callFailed, me.id == 0 ? 1 : 0);
    me.meet();
  });
}

TEST_P(RecoveryOnHosts, TheWaitHookCanEndACallThatWaits) {
  run([](Rank& me) {
    const Comm comm(me);
    if (me.id == 0) {
      const rfWaitFn give_up = [](void* handle) {
        EXPECT_EQ(rfCommFail(static_cast<rfComm_t>(handle), rfAborted, "gave up"), rfSuccess);
      };
      require(rfSetWaitHook(give_up, comm.get()), "rfSetWaitHook");
      expect_error(sum_in_arena(me, comm.get(), 10).call(), rfAborted, comm.get(), {"gave up"});
      require(rfSetWaitHook(nullptr, nullptr), "rfSetWaitHook");
    }
    me.meet();
  });
}

TEST_P(Recovery, RevokeEndsACallThatWaitsAndLeavesTheRanksAbleToSplit) {
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), 10);
    me.meet();
    if (me.id == 0) {
      const std::jthread revoker([&] {
        sleep_milliseconds(50);
        EXPECT_EQ(rfCommRevoke(comm.get(), RF_REVOKE_DEFAULT), rfSuccess);
      });
      expect_error(sum.call(), rfInvalidUsage, comm.get(), {"revoked"});
    }
    me.meet();
    if (me.id != 0) {
      expect_error(failure(me, comm.get(), sum.call()), rfRemoteError, comm.get(), {"revoked"});
      EXPECT_EQ(rfCommRevoke(comm.get(), RF_REVOKE_DEFAULT), rfSuccess);
    }
    EXPECT_EQ(info_of(comm.get()).revoked, 1);
    rfComm_t handle = nullptr;
    require(rfCommSplit(comm.get(), 0, me.id, &handle, nullptr), "rfCommSplit");
    Comm child(me, handle);
    play(child, sampler(me.size));
    me.meet();
  });
}

TEST_P(Recovery, ARankThatLeftIsTakenBackByGrowing) {
  run([](Rank& me) {
    Comm whole(me);
    me.meet();
    if (is_last(me)) rfCommAbort(whole.release());
    std::optional<Comm> rest;
    if (!is_last(me)) rest.emplace(me, recovered(whole.get()));
    rfUniqueId id{};
    if (me.id == 0) require(rfCommGetUniqueId(rest->get(), &id), "rfCommGetUniqueId");
    id = me.share(id);
    const rfConfig_t config = config_of(me);
    rfComm_t handle = nullptr;
    require(rest ? rfCommGrow(rest->get(), me.size, nullptr, -1, &handle, &config)
                 : rfCommGrow(nullptr, me.size, &id, me.id, &handle, &config),
            "rfCommGrow");
    Comm grown(me, handle);
    EXPECT_EQ(grown.members()[0].id, me.id);
    play(grown, sampler(me.size));
    if (rest) sum_in_arena(me, rest->get(), 10).check();
    me.meet();
  });
}

TEST_P(Recovery, AGrowthThatNobodyJoinsLeavesTheParentUsable) {
  run([](Rank& me) {
    const Comm comm(me);
    const rfConfig_t config = config_of(me, impatient(me.setup));
    rfComm_t child = nullptr;
    const auto grow = [&](int ranks) {
      return rfCommGrow(comm.get(), ranks, nullptr, -1, &child, &config);
    };
    expect_error(grow(me.size), rfInvalidArgument, nullptr, {"already"});
    expect_error(grow(me.size + 1), rfInvalidArgument, nullptr, {"rfCommGetUniqueId"});
    rfUniqueId id{};
    if (is_last(me)) require(rfCommGetUniqueId(comm.get(), &id), "rfCommGetUniqueId");
    expect_error(grow(me.size + 1), rfTimeout, nullptr, {text("rank {} didn't join", me.size)});
    sum_in_arena(me, comm.get(), 10).check();
  });
}

TEST_P(Recovery, ARankThatAbortsAfterItsLastCallFailsThatCallOnNoPeer) {
  run([](Rank& me) {
    for (int round = 0; round < by_effort(2, 2, 6, 30); ++round) {
      Comm comm(me);
      sum_in_arena(me, comm.get(), round % 2 == 0 ? 10 : 500'000).check();
      if (me.id == round % me.size) rfCommAbort(comm.release());
      me.meet();
    }
  });
}

TEST_P(Recovery, CommunicatorsUsedInOppositeOrdersShowWhatEachRankWaitsIn) {
  run([](Rank& me) {
    const Comm first(me, impatient(me.setup));
    const Comm second(me, impatient(me.setup));
    rfComm_t comm = is_last(me) ? second.get() : first.get();
    EXPECT_EQ(sum_in_arena(me, comm, is_last(me) ? 22 : 11).call(), rfTimeout);
    const std::string message = rfGetLastError(comm);
    // Colocated ranks wait on the host, where a call has no number yet.
    const std::string name = me.on_gpu() && !has_own_processes(me.setup) ? "" : "AllReduce #1 ";
    for (const std::string& call :
         Facts{name + "(11 x int32, sum)", name + "(22 x int32, sum)", "different orders"}) {
      EXPECT_TRUE(message.find(call) != std::string::npos) << message;
    }
    me.meet();
  });
}

}  // namespace
}  // namespace rf::test
