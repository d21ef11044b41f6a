// Symmetric windows, and puts, signals and waits from the host.
#include <csignal>

#include "platform/gpu.hpp"
#include "stages/window.hpp"

namespace rf::test {
namespace {

/// A wait could otherwise lie ahead of its signal in a hardware queue that the two ranks share.
bool may_wait_before_a_put(const Setup& setup) {
  return on_cpus(setup) || setup.launch != Launch::Threads;
}

RF_SUITE(Windows, stage_setups(may_wait_before_a_put));
RF_SUITE(WindowsOnGpus, stage_setups(on_gpus_apart));
RF_SUITE(WindowFaults, fault_setups());
RF_SUITE(SignalsAndWindows, signal_setups());

/// Each rank's part has a source, and then a place for each rank. All put to all, and wait for all.
void exchange(Comm& comm, const TestWindow& window, size_t each, size_t count, int round) {
  const int signal = round * 50 % RF_SIGNALS;
  for (size_t slot = 0; const Member& me : comm.members())
    window.array(slot++).write(message_of(me.id, round, count));
  require(rfGroupStart(), "rfGroupStart");
  for (size_t slot = 0; slot < comm.members().size(); ++slot) {
    const Member& me = comm.members()[slot];
    std::vector<rfWaitSignalDesc_t> waits;
    for (int peer = 0; peer < me.size; ++peer) waits.push_back({2, peer, signal, 0});
    require(rfWaitSignal(me.size, waits.data(), me.handle, me.rank->stream()), "rfWaitSignal");
    for (int peer = 0; peer < me.size; ++peer) {
      require(rfSignal(peer, signal, 0, 0, me.handle, me.rank->stream()), "rfSignal");
      require(rfPutSignal(window.array(slot).data(), count, rfInt32, peer, window.handle(slot),
                          (1 + me.id) * each * sizeof(int32_t), signal, 0, 0, me.handle,
                          me.rank->stream()),
              "rfPutSignal");
    }
  }
  require(rfGroupEnd(), "rfGroupEnd");
  for (size_t slot = 0; const Member& me : comm.members()) {
    const Doubles found = window.array(slot++).read();
    for (int peer = 0; peer < me.size; ++peer) {
      const auto first = found.begin() + static_cast<ptrdiff_t>((1 + peer) * each);
      EXPECT_TRUE(Doubles(first, first + count) == message_of(peer, round, count))
          << count << " from rank " << peer;
    }
  }
  complete(comm, [](size_t, const Member& me) { return rfBarrier(me.handle, me.rank->stream()); });
}

void exchange_some(Comm& comm, int flags, bool on_host = false) {
  const size_t each = by_effort<size_t>(301, 20'001, 100'001, 1'000'001);
  const TestWindow window(comm, (1 + comm.size()) * each, flags, on_host);
  for (int round = 0; const size_t count : {size_t{1}, size_t{0}, size_t{5}, each / 3, each}) {
    exchange(comm, window, each, count, round++);
  }
}

TEST_P(Windows, PutsOfAnyLengthReachEveryRankBeforeTheirSignals) {
  run([](Team team) {
    Comm comm(team);
    exchange_some(comm, RF_WINDOW_DEFAULT);
    exchange_some(comm, RF_WINDOW_NO_WAIT);
    play(comm, sampler(comm.size()));
  });
}

TEST_P(Windows, TheyOutlastASuspension) {
  run([](Team team) {
    Comm comm(team);
    const TestWindow window(comm, (1 + comm.size()) * 10);
    exchange(comm, window, 10, 10, 0);
    enqueue(comm,
            [](size_t, const Member& me) { return rfCommSuspend(me.handle, RF_SUSPEND_MEM); });
    enqueue(comm, [](size_t, const Member& me) { return rfCommResume(me.handle); });
    exchange(comm, window, 10, 7, RF_SIGNALS);  // with the same counter
  });
}

TEST_P(WindowsOnGpus, WithoutPeerMappingsOnlyHostMemoryServes) {
  run({"RINGFENCE_P2P=0"}, [](Rank& me) {
    Comm comm(me);
    rfWindow_t window = nullptr;
    expect_error(rfCommWindowRegister(comm.get(), me.arena(), 4096, &window, 0), rfUnsupported,
                 nullptr, {"rfMemAllocOn with RF_DEVICE_HOST"});
    exchange_some(comm, RF_WINDOW_DEFAULT, true);
  });
}

TEST_P(WindowsOnGpus, AGraphReplaysUntilItsWindowIsGone) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    TestWindow window(comm, 200);
    const int previous = (me.id + me.size - 1) % me.size;
    const auto replay = capture(comm, [&] {
      const rfWaitSignalDesc_t wait{1, previous, 0, 0};
      require(rfPutSignal(window.array().data(), 100, rfInt32, (me.id + 1) % me.size,
                          window.handle(), 400, 0, 0, 0, comm.get(), me.stream()),
              "the put");
      require(rfWaitSignal(1, &wait, comm.get(), me.stream()), "the wait");
    });
    for (int round = 0; round < 3; ++round) {
      window.array().write(message_of(me.id, round, 100));
      replay();
      const Doubles found = window.array().read();
      EXPECT_EQ(Doubles(found.begin() + 100, found.end()), message_of(previous, round, 100));
      me.meet();
    }
    window.deregister();
    me.meet();
    if (is_last(me)) replay();
    expect_failure(me, comm.get(), rfSuccess, me.size - 1, rfInvalidHandle, {"no longer has"});
  });
}

// The program's copy of pageable memory lies behind the put, and a revocation is such a copy too.
TEST_P(WindowsOnGpus, ACopyThatTheProgramWaitsForDoesNotHoldUpARevocation) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    TestWindow window(comm, 100, RF_WINDOW_NO_WAIT);
    const auto put = [&](size_t count) {
      return rfPutSignal(window.array().data(), count, rfInt32, 0, window.handle(), 0, 0, 0, 0,
                         comm.get(), me.stream());
    };
    if (me.id == 1) {
      window.array().write(Doubles(100, 7));
      require(outcome(me, comm.get(), put(0)), "the first put");
      const rfWaitSignalDesc_t wait{1, 0, 0, 0};
      require(rfWaitSignal(1, &wait, comm.get(), me.stream()), "rfWaitSignal");
      require(put(100), "the second put");
    }
    me.meet();
    if (me.id == 0) {
      sleep_milliseconds(300);
      window.deregister();
      require(rfSignal(1, 0, 0, 0, comm.get(), me.stream()), "rfSignal");
    } else if (me.id == 1) {
      std::vector<int32_t> pageable(100);
      gpu::copy(pageable.data(), window.array().data(), 400, me.stream());
    }
    expect_failure(me, comm.get(), rfSuccess, 1, rfInvalidHandle, {"no longer has"});
    if (me.id == 0) {
      EXPECT_EQ(window.array().read(), Doubles(100));
    }
  });
}

TEST_P(WindowFaults, ARegistrationThatOneRankCannotMakeFailsOnAllAndHarmsNothing) {
  run([](Rank& me) {
    Comm comm(me);
    rfWindow_t window = nullptr;
    const auto enrol = [&](void* buffer, size_t bytes) {
      return rfCommWindowRegister(comm.get(), buffer, bytes, &window, 0);
    };
    std::byte* shared = me.arena(Memory::Library);
    expect_error(enrol(shared, is_last(me) ? 100 : 200), rfMismatch, nullptr,
                 {"a window of 200 bytes", "a window of 100 bytes"});
    expect_error(enrol(is_last(me) ? nullptr : shared, 100),
                 is_last(me) ? rfInvalidBuffer : rfRemoteError, nullptr,
                 {"buff needs 100 bytes, but it is null"});
    expect_error(enrol(shared, 0), rfInvalidArgument, nullptr, {"size is 0"});
    if (!has_own_processes(me.setup)) {
      expect_error(enrol(me.arena(), 100), rfUnsupported, nullptr,
                   {"could be freed under a put", "rfMemAlloc"});
    } else if (on_cpus(me.setup)) {
      expect_error(enrol(me.arena(), 100), rfUnsupported, nullptr,
                   {"cannot be shared between processes", "rfMemAlloc"});
    }
    EXPECT_EQ(window, nullptr);
    const TestWindow good(comm, (1 + me.size) * 10);
    exchange(comm, good, 10, 10, 0);
  });
}

TEST_P(WindowFaults, TheLimitOnWindowsIsStatedAndTheirRowsAreUsedAgain) {
  if (on_gpus(GetParam()) || GetParam().ranks > 2) GTEST_SKIP() << "one setup shows it";
  run([](Rank& me) {
    Comm comm(me);
    std::vector<rfWindow_t> windows(257);
    std::byte* memory = me.arena(Memory::Library);
    for (rfWindow_t& window : std::span(windows).first(256))
      require(rfCommWindowRegister(comm.get(), memory, 8, &window, 0), "a window");
    expect_error(rfCommWindowRegister(comm.get(), memory, 8, &windows.back(), 0), rfInvalidUsage,
                 nullptr, {"256 windows exist"});
    require(rfCommWindowRegister(comm.get(), memory, 8, &windows.back(), RF_WINDOW_NO_WAIT),
            "one that is only for collectives");
    require(rfCommWindowDeregister(comm.get(), windows[7]), "rfCommWindowDeregister");
    const TestWindow good(comm, (1 + me.size) * 10);
    exchange(comm, good, 10, 10, 0);
    EXPECT_EQ(rfCommWindowDeregister(comm.get(), windows[7]), rfInvalidHandle);
  });
}

TEST_P(WindowFaults, ABadPutWritesNothingAndFailsAllRanks) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto refused = [&](rfResult_t code, const Facts& facts,
                             const std::function<rfResult_t(rfComm_t, rfWindow_t, void*)>& put) {
      Comm comm(me);
      const TestWindow window(comm, 100);
      const rfWaitSignalDesc_t wait{1, me.size - 1, 0, 0};
      me.meet();
      const rfResult_t result = is_last(me)
                                    ? put(comm.get(), window.handle(), window.array().data())
                                    : rfWaitSignal(1, &wait, comm.get(), me.stream());
      expect_failure(me, comm.get(), result, me.size - 1, code, facts);
      EXPECT_EQ(window.array().read(), Doubles(100));
    };
    const auto put = [&](size_t count, int peer, size_t offset, int signal = 0,
                         uintptr_t other_window = 0, void* source = nullptr) {
      return [=, &me](rfComm_t comm, rfWindow_t window, void* own) {
        return rfPutSignal(
            source != nullptr ? source : own, count, rfInt32, peer,
            reinterpret_cast<rfWindow_t>(reinterpret_cast<uintptr_t>(window) ^ other_window),
            offset, signal, 0, 0, comm, me.stream());
      };
    };
    refused(rfInvalidBuffer,
            {"8 bytes at offset 396 are out of range", "rank 0's part of window 0 ends at 400"},
            put(2, 0, 396));
    refused(rfInvalidBuffer, {"out of range"}, put(2, 0, SIZE_MAX - 3));
    refused(rfInvalidBuffer, {"localbuff needs 404 bytes"}, put(101, 0, 0));
    refused(rfInvalidBuffer, {"overlap"}, put(2, me.size - 1, 4));
    refused(rfInvalidArgument, {"peer is -1"}, put(2, -1, 0));
    refused(rfInvalidArgument, {"sigIdx is 128; use 0 to 127"}, put(2, 0, 0, RF_SIGNALS));
    refused(rfInvalidHandle, {"the handle isn't one"}, put(2, 0, 0, 0, uintptr_t{1} << 60));
    if (!me.setup.one_node())
      refused(rfInvalidBuffer, {"localbuff must lie in a window"}, put(2, 0, 0, 0, 0, me.arena()));
  });
}

TEST_P(WindowFaults, APutToAWindowThatItsRankHasDeregisteredIsRefused) {
  run([](Rank& me) {
    Comm comm(me);
    TestWindow window(comm, 100, RF_WINDOW_NO_WAIT);
    const auto put = [&] {
      return rfPutSignal(window.array().data(), 0, rfInt32, 0, window.handle(), 0, 0, 0, 0,
                         comm.get(), me.stream());
    };
    if (is_last(me)) require(outcome(me, comm.get(), put()), "the first put");
    me.meet();
    if (me.id == 0) window.deregister();
    me.meet();
    // Between nodes the news takes time.
    rfResult_t result = rfSuccess;
    for (int tries = 0; is_last(me) && tries < 5'000 && (result = put()) == rfSuccess; ++tries)
      sleep_milliseconds(1);
    expect_failure(me, comm.get(), result, me.size - 1, rfInvalidHandle,
                   {"rank 0 has deregistered window 0"});
  });
}

// The group stands for a stream or a graph, in which a put may lie for any time after its checks.
TEST_P(WindowFaults, NoPutStartsOnceItsTargetHasEndedTheWindow) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto ended = [&](int flags, const std::function<void(Comm&, TestWindow&)>& end) {
      Comm comm(me);
      TestWindow window(comm, 100, flags);
      me.meet();
      if (me.id == 1) {
        window.array().write(Doubles(100, 7));
        require(rfGroupStart(), "rfGroupStart");
        require(rfPutSignal(window.array().data(), 100, rfInt32, 0, window.handle(), 0, 0, 0, 0,
                            comm.get(), me.stream()),
                "rfPutSignal");
      }
      me.meet();
      if (me.id == 0) end(comm, window);
      me.meet();
      if (me.id == 1) {
        EXPECT_NE(outcome(me, comm.get(), rfGroupEnd()), rfSuccess);
      }
      me.meet();
      if (me.id == 0) {
        EXPECT_EQ(window.array().read(), Doubles(100));
      }
      window.leave_registered();
    };
    ended(RF_WINDOW_NO_WAIT, [](Comm&, TestWindow& window) { window.deregister(); });
    ended(RF_WINDOW_DEFAULT, [](Comm& comm, TestWindow& window) {
      require(rfCommRevoke(comm.get(), 0), "rfCommRevoke");
      window.deregister();
    });
    for (const int flags : {RF_WINDOW_DEFAULT, RF_WINDOW_NO_WAIT}) {
      for (const auto end : {rfCommAbort, rfCommDestroy})
        ended(flags, [&](Comm& comm, TestWindow&) { require(end(comm.release()), "its end"); });
    }
  });
}

TEST_P(WindowFaults, ADeregistrationLetsThePutsComeThatItsRankWaitsFor) {
  run([](Rank& me) {
    Comm comm(me);
    TestWindow window(comm, 100, RF_WINDOW_NO_WAIT);
    if (me.id == 0) {
      const rfWaitSignalDesc_t wait{2, 1, 0, 0};
      me.meet();
      require(rfWaitSignal(1, &wait, comm.get(), me.stream()), "rfWaitSignal");
      window.deregister();
      EXPECT_EQ(window.array().read(), Doubles(100, 2));
    } else {
      for (const double value : {1, 2}) {
        if (value == 2) me.meet(), sleep_milliseconds(300);
        if (me.id != 1) continue;
        window.array().write(Doubles(100, value));
        require(rfPutSignal(window.array().data(), 100, rfInt32, 0, window.handle(), 0, 0, 0, 0,
                            comm.get(), me.stream()),
                "rfPutSignal");
      }
    }
    EXPECT_EQ(outcome(me, comm.get(), rfSuccess), rfSuccess);
    me.meet();
  });
}

TEST_P(WindowFaults, AWaitForASignalThatNeverComesEndsAtTheDeadline) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const Comm comm(me, impatient(me.setup));
    const rfWaitSignalDesc_t wait{2, 0, 5, 0};
    const rfResult_t result = is_last(me)  ? rfWaitSignal(1, &wait, comm.get(), me.stream())
                              : me.id == 0 ? rfSignal(me.size - 1, 5, 0, 0, comm.get(), me.stream())
                                           : rfSuccess;
    expect_failure(me, comm.get(), result, me.size - 1, rfTimeout,
                   {"timed out", "waiting for rank 0"});
  });
}

TEST_P(SignalsAndWindows, AStoppedPeerDoesNotHoldUpAnAbort) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    Comm comm(me);
    TestWindow window(comm, 10);
    window.leave_registered();
    me.meet();
    if (me.id == 0) {
      ASSERT_EQ(kill(board().seats.at(1).process, SIGSTOP), 0);
      sleep_milliseconds(100);
      const int64_t start = milliseconds_now();
      EXPECT_EQ(rfCommAbort(comm.release()), rfSuccess);
      EXPECT_LT(milliseconds_now() - start, 5'000) << "it waited as long as a healthy rank does";
      kill(board().seats.at(1).process, SIGCONT);
    }
    me.meet();
  });
}

TEST_P(SignalsAndWindows, AWaitForADeadPeerFailsAndNamesIt) {
  RF_NEEDS_SIGNALS();
  run([](Rank& me) {
    Comm comm(me);
    const TestWindow window(comm, 10);
    me.meet();
    if (is_last(me)) die(me);
    const rfWaitSignalDesc_t wait{1, me.size - 1, 0, 0};
    EXPECT_EQ(outcome(me, comm.get(), rfWaitSignal(1, &wait, comm.get(), me.stream())),
              rfRemoteError);
    EXPECT_TRUE(names_rank(rfGetLastError(comm.get()), me.size - 1)) << rfGetLastError(comm.get());
    expect_shrink_recovers(me, comm.get(), me.size - 1);
  });
}

}  // namespace
}  // namespace rf::test
