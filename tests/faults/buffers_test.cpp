// Buffers that are refused, and odd ones that are not, on every backend.
#include <algorithm>
#include <numeric>

#include "faults/faults.hpp"
#include "faults/pages.hpp"
#include "platform/odd_memory.hpp"

namespace rf::test {
namespace {

RF_SUITE(Buffers,
         fault_setups([](const Setup& setup) { return setup.one_node() || !on_cpus(setup); }));
RF_SUITE(BuffersAnywhere, fault_setups());
RF_SUITE(BuffersAcrossNodes, fault_setups([](const Setup& setup) { return !setup.one_node(); }));

constexpr size_t kCount = 1'000;

/// Plain memory whose end the tracker can see.
gpu::Memory exactly(const Rank& me, size_t bytes) {
  return me.on_gpu() ? gpu::allocate(bytes) : before_guard_page(bytes);
}

gpu::Memory from_library(const Rank& me, size_t bytes) {
  void* data = nullptr;
  require(rfMemAllocOn(&data, bytes, me.device), "rfMemAllocOn");
  return {static_cast<std::byte*>(data), rfMemFree};
}

Attempt sum_of(const Rank& me, const void* send, void* recv, size_t count = kCount) {
  return [&me, send, recv, count](rfComm_t comm) {
    return rfAllReduce(send, recv, count, rfInt32, rfSum, comm, me.stream());
  };
}

TEST_P(BuffersAnywhere, NullIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    expect_refusal(me,
                   {sum_of(me, nullptr, me.arena()), {"AllReduce #2", "sendbuff", "4000", "null"}});
    expect_refusal(me,
                   {sum_of(me, me.arena(), nullptr), {"AllReduce #2", "recvbuff", "4000", "null"}});
  });
}

TEST_P(BuffersAnywhere, OneElementTooFewIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    constexpr size_t kLong = (1 << 18) + 1;
    for (const auto allocate : {exactly, from_library}) {
      const gpu::Memory memory = allocate(me, 1 << 20);
      expect_refusal(me, {.bad = sum_of(me, me.arena(), memory.get(), kLong),
                          .facts = {"recvbuff needs 1048580 bytes", "ends after 1048576"},
                          .count = kLong});
      expect_refusal(me, {sum_of(me, memory.get() + (1 << 20) - 3996, me.arena()),
                          {"sendbuff needs 4000 bytes", "ends after 3996"}});
    }
  });
}

// These buffers are long enough for the count, but not for the count times the ranks.
TEST_P(Buffers, EachCollectiveChecksTheWholeOfItsBuffers) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const size_t bytes = kCount * 4 * me.size;
    const gpu::Memory memory = exactly(me, bytes - 4);
    std::byte* const bad = memory.get();
    std::byte* const good = me.arena();
    void* const stream = me.stream();
    const int root = me.size - 1;
    const std::vector<size_t> counts(me.size, kCount);
    std::vector<size_t> starts(me.size);
    for (int rank = 0; rank < me.size; ++rank) starts[rank] = rank * kCount;
    const auto refuse = [&](const char* call, const char* argument, const Attempt& attempt) {
      expect_refusal(me, {attempt, {argument, "ends after", call}});
    };
    refuse("AllGather", "recvbuff",
           [&](rfComm_t comm) { return rfAllGather(good, bad, kCount, rfInt32, comm, stream); });
    refuse("ReduceScatter", "sendbuff", [&](rfComm_t comm) {
      return rfReduceScatter(bad, good, kCount, rfInt32, rfSum, comm, stream);
    });
    refuse("AlltoAll", "sendbuff",
           [&](rfComm_t comm) { return rfAlltoAll(bad, good, kCount, rfInt32, comm, stream); });
    refuse("AlltoAll", "recvbuff",
           [&](rfComm_t comm) { return rfAlltoAll(good, bad, kCount, rfInt32, comm, stream); });
    refuse("AlltoAllv", "recvbuff", [&](rfComm_t comm) {
      return rfAlltoAllv(good, counts.data(), starts.data(), bad, counts.data(), starts.data(),
                         rfInt32, comm, stream);
    });
    refuse("Gather", "recvbuff",
           [&](rfComm_t comm) { return rfGather(good, bad, kCount, rfInt32, root, comm, stream); });
    refuse("Scatter", "sendbuff", [&](rfComm_t comm) {
      return rfScatter(bad, good, kCount, rfInt32, root, comm, stream);
    });
    refuse("Broadcast", "recvbuff", [&](rfComm_t comm) {
      return rfBroadcast(nullptr, bad, bytes, rfUint8, 0, comm, stream);
    });
    refuse("Reduce", "recvbuff", [&](rfComm_t comm) {
      return rfReduce(good, bad, bytes, rfUint8, rfSum, root, comm, stream);
    });
    refuse("Send", "sendbuff",
           [&](rfComm_t comm) { return rfSend(bad, bytes, rfUint8, 0, comm, stream); });
    refuse("Recv", "recvbuff",
           [&](rfComm_t comm) { return rfRecv(bad, bytes, rfUint8, 0, comm, stream); });
  });
}

TEST_P(Buffers, FreedMemoryIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    for (const auto allocate : {exactly, from_library}) {
      gpu::Memory memory = allocate(me, kCount * 4);
      std::byte* const address = memory.get();
      expect_refusal(me, {.bad = sum_of(me, address, me.arena()),
                          .facts = {"sendbuff needs 4000 bytes", "freed"},
                          .prepare = [&](rfComm_t) { memory.reset(); }});
    }
  });
}

TEST_P(Buffers, AnAddressThatIsAllocatedAgainSmallerIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    constexpr size_t kBytes = 2 << 20;
    const Comm comm(me);
    gpu::Memory memory = exactly(me, kBytes);
    me.meet();
    Sum sum{me, comm.get(), memory.get(), memory.get(), kBytes / 4};
    sum.check();
    me.meet();
    if (is_last(me) && me.on_gpu()) {
      memory.reset();
      memory = gpu::allocate(kBytes - 65536);
      sum.send = sum.recv = memory.get();
    } else if (is_last(me)) {
      constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
      ASSERT_EQ(mmap(sum.send, kBytes, PROT_NONE, kFlags, -1, 0), sum.send);
      ASSERT_EQ(mmap(sum.send, kBytes - 65536, PROT_READ | PROT_WRITE, kFlags, -1, 0), sum.send);
    }
    me.meet();
    expect_error(
        sum.call(), is_last(me) ? rfInvalidBuffer : rfRemoteError, comm.get(),
        {"sendbuff needs 2097152 bytes", "ends after 2031616", text("rank {}", me.size - 1)});
    me.meet();
  });
}

TEST_P(Buffers, RegisteringNarrowsTheCheckToTheBuffer) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::byte* const tensor = me.arena(Memory::Registered) + 4096;
    void* registration = nullptr;
    expect_refusal(me, {.bad = sum_of(me, me.arena(), tensor),
                        .facts = {"recvbuff needs 4000 bytes", "3996"},
                        .prepare = [&](rfComm_t comm) {
                          require(rfCommRegister(comm, tensor, 3996, &registration),
                                  "rfCommRegister");
                        }});
  });
}

TEST_P(Buffers, ACountThatOverflowsIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::byte* const send = me.arena();
    std::byte* const recv = send + kArenaBytes / 2;
    // Each of these wraps around to a few bytes.
    const size_t elements = (SIZE_MAX >> 2) + 2;
    expect_refusal(me, {sum_of(me, send, recv, elements),
                        {"overflow", std::to_string(elements)},
                        rfInvalidArgument});
    const size_t each = SIZE_MAX / me.size + 1;
    expect_refusal(me, {[&](rfComm_t comm) {
                          return rfAllGather(send, recv, each, rfUint8, comm, me.stream());
                        },
                        {"overflow", std::to_string(each)},
                        rfInvalidArgument});
    const std::vector<size_t> counts(me.size, 2);
    const std::vector<size_t> starts(me.size, SIZE_MAX >> 2);
    expect_refusal(me, {[&](rfComm_t comm) {
                          return rfAlltoAllv(send, counts.data(), starts.data(), recv,
                                             counts.data(), starts.data(), rfInt32, comm,
                                             me.stream());
                        },
                        {"overflow", "displacement", "AlltoAllv"},
                        rfInvalidArgument});
  });
}

TEST_P(Buffers, AnAddressThatIsNotElementAlignedIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::byte* const other = me.arena() + kArenaBytes / 2;
    expect_refusal(me, {sum_of(me, me.arena() + 2, other), {"sendbuff", "aligned", "4-byte"}});
    expect_refusal(me, {sum_of(me, other, me.arena() + 1), {"recvbuff", "aligned", "4-byte"}});
  });
}

TEST_P(Buffers, AnOverlapThatIsNotInPlaceIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::byte* const base = me.arena();
    void* const stream = me.stream();
    const int root = me.size - 1;
    const auto refuse = [&](const char* call, const Attempt& attempt) {
      expect_refusal(me, {attempt, {"sendbuff", "recvbuff", "overlap", call}});
    };
    refuse("AllReduce", sum_of(me, base, base + 3996));
    refuse("AllReduce", sum_of(me, base + 4, base));
    refuse("Broadcast", [&](rfComm_t comm) {
      return rfBroadcast(base, base + 4, kCount, rfInt32, root, comm, stream);
    });
    refuse("AlltoAll", [&](rfComm_t comm) {
      return rfAlltoAll(base, base + 4, kCount, rfInt32, comm, stream);
    });
    refuse("Reduce", [&](rfComm_t comm) {
      return rfReduce(base + 4, base, kCount, rfInt32, rfSum, root, comm, stream);
    });
    refuse("AlltoAllv", [&](rfComm_t comm) {
      const std::vector<size_t> counts(me.size, 1);
      std::vector<size_t> starts(me.size);
      std::iota(starts.begin(), starts.end(), 0);
      return rfAlltoAllv(base, counts.data(), starts.data(), base + 4, counts.data(), starts.data(),
                         rfInt32, comm, stream);
    });
    // In place for rank 0, but this is another.
    refuse("Gather", [&](rfComm_t comm) {
      return rfGather(base, base, kCount, rfInt32, root, comm, stream);
    });
    refuse("Scatter", [&](rfComm_t comm) {
      return rfScatter(base, base, kCount, rfInt32, root, comm, stream);
    });
    refuse("AllGather",
           [&](rfComm_t comm) { return rfAllGather(base, base, kCount, rfInt32, comm, stream); });
    refuse("ReduceScatter", [&](rfComm_t comm) {
      return rfReduceScatter(base, base, kCount, rfInt32, rfSum, comm, stream);
    });
  });
}

TEST_P(BuffersAcrossNodes, AlltoAllInPlaceIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto swap = [&](rfComm_t comm) {
      return rfAlltoAll(me.arena(), me.arena(), kCount, rfInt32, comm, me.stream());
    };
    expect_refusal(me, {swap, {"AlltoAll #2", "one node only"}});
  });
}

TEST_P(Buffers, BuffersThatTouchWithoutOverlapAreAccepted) {
  run([](Rank& me) {
    const Comm comm(me);
    Sum{me, comm.get(), me.arena(), me.arena() + kCount * 4, kCount}.check();
    Sum{me, comm.get(), me.arena() + kCount * 4, me.arena(), kCount}.check();
  });
}

TEST_P(Buffers, NullIsAcceptedForABufferThatIsNotUsed) {
  run([](Rank& me) {
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), kCount);
    const auto on_root = [&](void* buffer) { return me.id == 0 ? buffer : nullptr; };
    sum.load();
    require(rfAllReduce(nullptr, nullptr, 0, rfInt32, rfSum, sum.comm, me.stream()), "no elements");
    require(rfReduce(sum.send, on_root(sum.recv), kCount, rfInt32, rfSum, 0, sum.comm, me.stream()),
            "rfReduce");
    const rfResult_t result =
        rfBroadcast(on_root(sum.recv), sum.recv, kCount, rfInt32, 0, sum.comm, me.stream());
    require(outcome(me, sum.comm, result), "rfBroadcast", sum.comm);
    EXPECT_EQ(sum.verdict(), "");
  });
}

/// Memory whose last byte is the last of its mapping.
struct Edge {
  explicit Edge(const Rank& me) {
    memory = me.on_gpu() ? map_virtual({Part::Mapped, Part::Hole}) : before_guard_page(kPartBytes);
    if (!memory) memory = gpu::allocate(kPartBytes);
  }
  [[nodiscard]] std::byte* last(size_t bytes) const { return memory.get() + kPartBytes - bytes; }
  gpu::Memory memory;
};

TEST_P(BuffersAnywhere, AFewBytesThatEndAtAnUnmappedPageAreRight) {
  run([](Rank& me) {
    const Edge send(me);
    const Edge recv(me);
    const size_t ranks = me.size;
    for (const rfAlgorithm_t algorithm : kAlgorithms) {
      const Comm comm(me, config_for(algorithm));
      for (size_t bytes = 1; bytes <= 17; ++bytes) {
        SCOPED_TRACE(text("algorithm {}, {} bytes", static_cast<int>(algorithm), bytes));
        const auto expect_result = [&](rfResult_t result, const std::vector<uint8_t>& wanted) {
          require(outcome(me, comm.get(), result), "the call", comm.get());
          std::vector<uint8_t> got(wanted.size());
          me.copy(got.data(), recv.last(got.size()), got.size());
          EXPECT_TRUE(got == wanted);
        };
        const std::vector<uint8_t> own(bytes, bytes + me.id);
        me.copy(send.last(bytes), own.data(), bytes);
        expect_result(rfAllReduce(send.last(bytes), recv.last(bytes), bytes, rfUint8, rfMax,
                                  comm.get(), me.stream()),
                      std::vector<uint8_t>(bytes, bytes + ranks - 1));
        expect_result(rfBroadcast(send.last(bytes), recv.last(bytes), bytes, rfUint8, 0, comm.get(),
                                  me.stream()),
                      std::vector<uint8_t>(bytes, bytes));
        std::vector<uint8_t> all;
        for (size_t rank = 0; rank < ranks; ++rank) all.insert(all.end(), bytes, bytes + rank);
        expect_result(rfAllGather(send.last(bytes), recv.last(all.size()), bytes, rfUint8,
                                  comm.get(), me.stream()),
                      all);
      }
    }
    me.meet();
  });
}

TEST_P(Buffers, AReadOnlyBufferCanBeSentButNotReceivedInto) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const gpu::Memory memory = me.on_gpu() ? map_virtual({Part::Mapped, Part::ReadOnly})
                                           : before_guard_page(2 * kPartBytes);
    if (!memory) GTEST_SKIP() << "this runtime has no read-only device memory";
    std::byte* const fixed = memory.get() + kPartBytes;
    if (!me.on_gpu()) mprotect(fixed, kPartBytes, PROT_READ);
    expect_refusal(me, {sum_of(me, me.arena(), fixed), {"recvbuff", "read-only"}});
    expect_refusal(me,
                   {sum_of(me, me.arena(), fixed - 3996), {"recvbuff", "read-only after 3996"}});
    const Comm comm(me);
    EXPECT_EQ(outcome(me, comm.get(), sum_of(me, fixed, me.arena())(comm.get())), rfSuccess);
    me.meet();
  });
}

TEST_P(Buffers, SeveralMappingsWorkButAHoleOrAnUnmappedTailIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const gpu::Memory memory =
        me.on_gpu()
            ? map_virtual({Part::Mapped, Part::Mapped, Part::Hole, Part::Mapped, Part::Hole})
            : before_guard_page(4 * kPartBytes);
    if (!memory) GTEST_SKIP() << "this runtime has no virtual memory";
    const auto part = [&](int index) { return memory.get() + index * kPartBytes; };
    if (!me.on_gpu()) {
      madvise(part(1), kPartBytes, MADV_DONTDUMP);  // which makes it a mapping of its own
      mprotect(part(2), kPartBytes, PROT_NONE);
    }
    {
      const Comm comm(me);
      Sum{me, comm.get(), part(0) + 8, part(0) + 8, (2 * kPartBytes - 8) / 4}.check();
    }
    constexpr size_t kAcross = kPartBytes / 4 + 2;  // both its ends are mapped
    expect_refusal(me, {.bad = sum_of(me, part(2) - 4, me.arena(), kAcross),
                        .facts = {"sendbuff needs 2097160 bytes", "ends after 4"},
                        .count = kAcross});
    expect_refusal(me, {sum_of(me, me.arena(), part(4) - 3996),
                        {"recvbuff needs 4000 bytes", "ends after 3996"}});
  });
}

TEST_P(Buffers, ARefusalInAGroupFailsTheGroup) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto group = [&](rfComm_t comm) {
      EXPECT_EQ(rfGroupStart(), rfSuccess);
      sum_of(me, me.arena(), me.arena())(comm);
      sum_of(me, nullptr, me.arena())(comm);
      return rfGroupEnd();
    };
    expect_refusal(me, {group, {"AllReduce #3", "sendbuff", "null"}});
  });
}

TEST_P(BuffersAnywhere, AfterARefusalShrinkGivesAFreshCommunicatorOfAll) {
  run([](Rank& me) {
    const Comm comm(me);
    me.meet();
    const Attempt attempt = sum_of(me, is_last(me) ? nullptr : me.arena(), me.arena());
    expect_error(outcome(me, comm.get(), attempt(comm.get())),
                 is_last(me) ? rfInvalidBuffer : rfRemoteError, comm.get(), {"null"});
    rfComm_t handle = nullptr;
    require(rfCommShrink(comm.get(), nullptr, 0, &handle, nullptr, RF_SHRINK_ABORT),
            "rfCommShrink");
    Comm fresh(me, handle);
    EXPECT_EQ(fresh.size(), me.size);
    play(fresh, sampler(me.size));
    me.meet();
  });
}

TEST_P(Buffers, AGroupOfTooManyCallsIsRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const auto group = [&](rfComm_t comm) {
      EXPECT_EQ(rfGroupStart(), rfSuccess);
      int calls = 0;
      while (calls < 70'000 && rfSend(nullptr, 0, rfInt32, 0, comm, me.stream()) == rfSuccess)
        ++calls;
      EXPECT_EQ(calls, 65'536);
      return rfGroupEnd();
    };
    expect_refusal(me, {group, {"group", "65536"}, rfInvalidUsage});
  });
}

TEST_P(Buffers, ArgumentsOutOfRangeAreRefused) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::byte* const data = me.arena();
    void* const stream = me.stream();
    const auto refuse = [&](const Facts& facts, const Attempt& attempt) {
      expect_refusal(me, {attempt, facts, rfInvalidArgument});
    };
    refuse({"root", std::to_string(me.size)},
           [&](rfComm_t comm) { return rfBcast(data, 1, rfInt32, me.size, comm, stream); });
    refuse({"peer", "-1"},
           [&](rfComm_t comm) { return rfSend(data, 1, rfInt32, -1, comm, stream); });
    refuse({"type", "14"},
           [&](rfComm_t comm) { return rfBcast(data, 1, rfDataType_t{14}, 0, comm, stream); });
    refuse({"op", "77"}, [&](rfComm_t comm) {
      return rfAllReduce(data, data, 1, rfInt32, rfRedOp_t{77}, comm, stream);
    });
    refuse({"float32", "int32"}, [&](rfComm_t comm) {
      const float scalar = 2;
      rfRedOp_t op = rfSum;
      require(rfRedOpCreatePreMulSum(&op, &scalar, rfFloat32, rfScalarHostImmediate, comm),
              "the operator");
      return rfAllReduce(data, data, 1, rfInt32, op, comm, stream);
    });
    if (on_cpus(me.setup)) refuse({"stream"}, [&](rfComm_t comm) { return rfBarrier(comm, data); });
  });
}

}  // namespace
}  // namespace rf::test
