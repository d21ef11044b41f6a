// Which path a call takes. A call on a slower one is right too, so no other test would notice.
#include <set>
#include <thread>

#include "api/handles.hpp"
#include "collectives/setups.hpp"
#include "comm/engine.hpp"

namespace rf::test {
namespace {

std::vector<Setup> path_setups(bool (*fits)(const Setup&)) {
  return choose({{Backend::Host, 3, Launch::Processes},
                 {Backend::Host, 4, Launch::Processes, "2"},
                 {Backend::Host, 3, Launch::Threads, "2,1"},
                 {Backend::Gpu, 2, Launch::Processes},
                 {Backend::Gpu, 4, Launch::Processes, "2"}},
                fits);
}

bool of_one_kind(const Setup& setup) {
  return has_own_threads(setup) && setup.ranks > 1 && setup.backend != Backend::Mixed;
}

RF_SUITE(Paths, path_setups(of_one_kind));
RF_SUITE(PathsBetweenNodes,
         path_setups([](const Setup& setup) { return of_one_kind(setup) && !setup.one_node(); }));
RF_SUITE(PathsOfGroups, path_setups([](const Setup& setup) {
           return on_gpus_apart(setup) && setup.ranks > 1 && setup.one_node();
         }));
RF_SUITE(PathsThroughHostMemory,
         choose({{Backend::Host, 3, Launch::Processes}, {Backend::Gpu, 3, Launch::Processes}},
                [](const Setup& setup) {
                  // Ranks of one process read each other's buffers instead.
                  return of_one_kind(setup) && has_own_processes(setup) && setup.ranks > 2 &&
                         setup.one_node();
                }));

constexpr size_t kLongCount = 1'500'000;  // of int32, past the packets' limit and all pair slots

Engine& engine_of(const Comm& comm) { return find_communicator(comm.get())->engine(); }

/// Until this node's ranks have mapped each other's windows.
void await_windows(const Rank& me, const Comm& comm) {
  while (engine_of(comm).windows().pending())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  me.meet();
}

PathCounts paths_of(const Comm& comm, const Sum& sum) {
  const PathCounts before = engine_of(comm).executor().paths();
  sum.check();
  const PathCounts after = engine_of(comm).executor().paths();
  return {after.packets - before.packets, after.zero_copy - before.zero_copy};
}

bool reaches_its_node(const Comm& comm) {
  const Links& links = engine_of(comm).links();
  return !links.local_neighbours().empty() && links.coherent() &&
         (info_of(comm.get()).backend == rfBackendHost || links.count(Medium::HostMemory) == 0);
}

/// Memory that the network can use without GPUDirect.
class ExposedMemory {
 public:
  ExposedMemory(const Rank& me, const Comm& comm, size_t bytes) : comm_(comm.get()) {
    if (!me.on_gpu()) {
      data = me.arena(Memory::Library);
      return;
    }
    const gpu::DeviceScope scope(me.device);
    // Never freed, since freeing would wait for the kernels of other ranks in this process.
    data = (new gpu::Memory(gpu::allocate_pinned(bytes)))->get();
    require(rfCommRegister(comm_, data, bytes, &handle_), "rfCommRegister");
  }
  ExposedMemory(const ExposedMemory&) = delete;
  ExposedMemory& operator=(const ExposedMemory&) = delete;
  ~ExposedMemory() { rfCommDeregister(comm_, handle_); }

  std::byte* data = nullptr;

 private:
  rfComm_t comm_;
  void* handle_ = nullptr;
};

TEST_P(Paths, ShortCallsOfGpusTravelAsPackets) {
  run([](Rank& me) {
    const Comm comm(me);
    const bool mapped = me.on_gpu() && info_of(comm.get()).hostLinks == 0;
    EXPECT_EQ(paths_of(comm, sum_in_arena(me, comm.get(), 501)).packets, mapped ? 1 : 0);
    EXPECT_EQ(paths_of(comm, sum_in_arena(me, comm.get(), kLongCount)).packets, 0);
  });
}

TEST_P(Paths, RanksOfANodeUseEachOthersWindows) {
  run([](Rank& me) {
    const Comm comm(me);
    await_windows(me, comm);
    const bool reaches = reaches_its_node(comm);
    for (const Memory memory : {Memory::Library, Memory::Plain}) {
      const bool shared = memory == Memory::Library || !has_own_processes(me.setup);
      EXPECT_EQ(paths_of(comm, sum_in_arena(me, comm.get(), kLongCount, memory)).zero_copy,
                reaches && shared ? 1 : 0)
          << name(memory);
    }
  });
}

TEST_P(Paths, FreeingOneWindowLeavesTheOthersInUse) {
  run([](Rank& me) {
    if (me.on_gpu() && !has_own_processes(me.setup)) GTEST_SKIP() << "needs a graph for each rank";
    const Comm comm(me);
    const Sum sum = sum_in_arena(me, comm.get(), kLongCount, Memory::Library);
    const gpu::DeviceScope scope(me.device);
    gpu::Graph graph;
    if (me.on_gpu()) {
      gpu::begin_capture(me.stream());
      require(rfAllReduce(sum.send, sum.recv, sum.count, rfInt32, rfSum, comm.get(), me.stream()),
              "rfAllReduce");
      graph = gpu::end_capture(me.stream());
    }
    void* other = nullptr;
    require(rfMemAllocOn(&other, 4096, me.device), "rfMemAllocOn");
    await_windows(me, comm);
    require(rfMemFree(other), "rfMemFree");
    sum.load();
    me.meet();
    if (graph) gpu::replay(graph, me.stream());
    require(graph ? outcome(me, comm.get(), rfSuccess) : sum.call(), "the sum", comm.get());
    EXPECT_EQ(sum.verdict(), "");
    EXPECT_EQ(engine_of(comm).executor().paths().zero_copy, reaches_its_node(comm) ? 1 : 0);
  });
}

/// Of every scheduled collective, on plain buffers.
std::vector<Call> fusable_calls(Cases& cases, size_t count, size_t most_bytes) {
  std::vector<Call> calls(count);
  std::set<rfDataType_t> scaled;
  for (Call& call : calls) {
    const Kind kind = cases.random.pick(
        {Kind::AllReduce, Kind::Reduce, Kind::ReduceScatter, Kind::Broadcast, Kind::AllGather});
    call = cases.sized(kind, 64 + (cases.random.below(most_bytes) >> cases.random.below(8)));
    call.memory = Memory::Plain;
    // Two scalars might be the same on some ranks only, whose groups are then not alike.
    if (call.op == Operator::PreMulSum && !scaled.insert(call.type).second) call.op = Operator::Sum;
  }
  return calls;
}

uint64_t fused_in(Comm& comm, std::span<const Call> calls, size_t group_size) {
  const uint64_t before = engine_of(comm).executor().paths().fused;
  Batch batch(comm, calls);
  batch.issue_all([&] { return group_size; });
  batch.verify();
  return engine_of(comm).executor().paths().fused - before;
}

TEST_P(PathsOfGroups, IndependentCallsRunAsOneIfAllRanksGroupThemAlike) {
  for (const char* knobs : {"RINGFENCE_KNOBS=", "RINGFENCE_KNOBS=slot_bytes=4096"}) {
    run({knobs}, [](Rank& me) {
      for (const rfAlgorithm_t algorithm : {rfAlgoAuto, rfAlgoRing, rfAlgoTree}) {
        Comm comm(me, config_for(algorithm));
        Cases cases(me.size, 1);
        // The shorter calls travel as packets.
        for (const size_t most : {usual_most_bytes(), size_t{30'000}, size_t{500}}) {
          for (const size_t count : {2, 12, 32}) {
            EXPECT_EQ(fused_in(comm, fusable_calls(cases, count, most), count), count);
            EXPECT_EQ(fused_in(comm, fusable_calls(cases, 12, most), me.id == 0 ? 5 : 12), 0);
          }
        }
        me.meet();
      }
    });
  }
}

TEST_P(PathsThroughHostMemory, WhatEveryPeerNeedsIsWrittenOnce) {
  for (const char* knobs : {"RINGFENCE_KNOBS=", kTinySlots}) {
    run({"RINGFENCE_P2P=0", knobs}, [tiny = knobs == kTinySlots](Rank& me) {
      Comm comm(me, config_for(rfAlgoDirect));
      ASSERT_TRUE(engine_of(comm).uses_outboxes());
      const Links& links = engine_of(comm).links();
      const auto outbox = [&] {
        std::vector<std::byte> bytes(1024);
        me.copy(bytes.data(), links.outbox(), bytes.size());
        return bytes;
      };
      const std::vector before = outbox();
      for (uint64_t seed = 0; seed < 8; ++seed) {
        play(comm, {.kind = Kind::AllGather, .count = 10'000, .seed = seed});
      }
      EXPECT_TRUE(outbox() != before);
      Cases cases(me.size, 2);
      play(comm, cases.many(by_effort(20, 40, 80, 800), tiny ? 20'000 : usual_most_bytes()),
           [&] { return cases.random.pick<size_t>({1, 1, 5}); });
      me.meet();
    });
  }
}

TEST_P(PathsBetweenNodes, ResultsGoFromOutputToOutput) {
  for (const char* knobs : {"rma=0", "rma=1"}) {
    run({text("RINGFENCE_KNOBS={}", knobs)}, [](Rank& me) {
      const Comm comm(me, config_for(rfAlgoRing));
      const ExposedMemory memory(me, comm, 8 * kLongCount);
      Sum{me, comm.get(), memory.data, memory.data + 4 * kLongCount, kLongCount}.check();
      Sum{me, comm.get(), memory.data + 4, memory.data + 4, kLongCount, 1}.check();
      const Links& links = engine_of(comm).links();
      if (me.id == 0) {
        EXPECT_GT(links.network()->traffic().bytes_into_buffers, kLongCount);
      }
      me.meet();
    });
  }
}

TEST_P(PathsBetweenNodes, AnEmptyLastTileMayLiePastTheWindow) {
  run({}, [](Rank& me) {
    const Comm comm(me, config_for(rfAlgoRing));
    for (const size_t count : {(size_t{1} << 20) + 1, (size_t{1} << 19) + 1}) {
      const ExposedMemory memory(me, comm, 4 * count);
      Sum{me, comm.get(), memory.data, memory.data, count}.check();
      me.meet();
    }
  });
}

TEST_P(PathsBetweenNodes, ALongSendGoesFromBufferToBufferOnlyIfBothAreWindows) {
  for (const char* knobs : {"rma=0", "rma=1"}) {
    run({text("RINGFENCE_KNOBS={}", knobs)}, [](Rank& me) {
      if (me.on_gpu() && !has_own_processes(me.setup)) GTEST_SKIP() << "colocated ranks copy";
      constexpr size_t kBytes = 4 * kLongCount + 3;
      const Comm comm(me);
      const ExposedMemory memory(me, comm, kBytes + 8);
      const int last = me.size - 1;
      for (int round = 0; round < 3; ++round) {
        const bool plain = (round == 1 && me.id == 0) || (round == 2 && me.id == last);
        std::byte* buffer = (plain ? me.arena() : memory.data) + (me.id == 0 ? 1 : 6);
        std::vector<uint8_t> bytes(kBytes);
        for (size_t i = 0; i < kBytes; ++i) bytes[i] = static_cast<uint8_t>(i % 251 + round);
        if (me.id == 0) {
          me.copy(buffer, bytes.data(), kBytes);
          require(outcome(me, comm.get(),
                          rfSend(buffer, kBytes, rfUint8, last, comm.get(), me.stream())),
                  "rfSend", comm.get());
        } else if (me.id == last) {
          require(
              outcome(me, comm.get(), rfRecv(buffer, kBytes, rfUint8, 0, comm.get(), me.stream())),
              "rfRecv", comm.get());
          std::vector<uint8_t> got(kBytes);
          me.copy(got.data(), buffer, kBytes);
          EXPECT_TRUE(got == bytes) << round;
        }
        me.meet();
        if (me.id == 0) {
          EXPECT_EQ(engine_of(comm).links().network()->traffic().bytes_into_buffers, kBytes);
        }
      }
    });
  }
}

TEST_P(PathsBetweenNodes, AFailedCallTakesItsBuffersBackFromTheNetwork) {
  for (const bool collective : {false, true}) {
    run([collective](Rank& me) {
      if (me.on_gpu() && !has_own_processes(me.setup))
        GTEST_SKIP() << "colocated ranks launch together";
      const Comm comm(me);
      const ExposedMemory memory(me, comm, 4 * kLongCount);
      const int last = me.size - 1;
      const size_t count = kLongCount - (me.id == last ? 1 : 0);
      rfResult_t result = rfSuccess;
      if (collective) {
        result =
            rfAllReduce(memory.data, memory.data, count, rfInt32, rfSum, comm.get(), me.stream());
      } else if (me.id == 0) {
        result = rfRecv(memory.data, count, rfInt32, last, comm.get(), me.stream());
      } else if (me.id == last) {
        result = rfSend(memory.data, count, rfInt32, 0, comm.get(), me.stream());
      }
      result = outcome(me, comm.get(), result);
      // A rank that heard of the failure before its call has lent nothing, but one of them had.
      const uint32_t halted =
          __atomic_load_n(&engine_of(comm).links().network()->requests()->halted, __ATOMIC_ACQUIRE);
      uint32_t all = 0;
      for (int rank = 0; rank < me.size; ++rank) all += me.share(halted, rank);
      EXPECT_GT(all, 0);
      if (me.id == last) {
        EXPECT_NE(result, rfSuccess);
      }
    });
  }
}

TEST_P(PathsBetweenNodes, EveryCollectiveIsRightByRmaOnSeveralWorkers) {
  run({"RINGFENCE_KNOBS=rma=1,flush_reads=1,streams=2,slot_bytes=16384,least_tile=8192"},
      [](Team team) {
        Comm comm(team);
        play(comm, sampler(comm.size(), by_effort<size_t>(40'000, 100'000, 400'000, 400'000)));
      });
}

}  // namespace
}  // namespace rf::test
