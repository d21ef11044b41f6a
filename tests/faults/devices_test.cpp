// Faults that need a GPU.
#include "faults/faults.hpp"
#include "platform/odd_memory.hpp"

namespace rf::test {
namespace {

RF_SUITE(Devices, fault_setups(on_gpus));

Attempt sum_into(const Rank& me, void* recv) {
  return [&me, recv](rfComm_t comm) {
    return rfAllReduce(me.arena(), recv, 1'000, rfInt32, rfSum, comm, me.stream());
  };
}

/// Sums on each path, with `memory` as either buffer and as both.
void expect_memory_works(Rank& me, const gpu::Memory& memory) {
  const Comm comm(me);
  for (const size_t count : {size_t{3}, kPartBytes / 4}) {
    Sum{me, comm.get(), memory.get(), me.arena(), count, 1}.check();
    Sum{me, comm.get(), me.arena(), memory.get(), count, 2}.check();
    Sum{me, comm.get(), memory.get(), memory.get(), count, 3}.check();
  }
  me.meet();
}

TEST_P(Devices, PageableHostMemoryIsRefusedWithTheRemedy) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    std::vector<int32_t> gradients(1'000);
    expect_refusal(me, {sum_into(me, gradients.data()),
                        {"recvbuff is pageable host memory", "GPU", "Malloc"}});
  });
}

TEST_P(Devices, PinnedMemoryWorks) {
  run([](Rank& me) { expect_memory_works(me, gpu::allocate_pinned(kPartBytes)); });
}

TEST_P(Devices, ManagedMemoryWorks) {
  run([](Rank& me) { expect_memory_works(me, gpu::allocate_managed(kPartBytes)); });
}

TEST_P(Devices, StreamOrderedMemoryWorksAndItsEndIsSeen) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const gpu::Memory memory = allocate_stream_ordered(kPartBytes);
    if (!memory) GTEST_SKIP() << "this runtime has no stream-ordered memory";
    expect_memory_works(me, memory);
    expect_refusal(
        me, {sum_into(me, memory.get() + kPartBytes - 3996), {"recvbuff", "ends after 3996"}});
  });
}

TEST_P(Devices, AHostRankIsRefusedDeviceMemory) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    const rfConfig_t config = [&] {
      rfConfig_t own = config_of(me);
      if (is_last(me)) own.backend = rfBackendHost;
      return own;
    }();
    rfComm_t handle = nullptr;
    require(rfCommInitRankConfig(&handle, me.size, shared_id({&me, 1}), me.id, &config),
            "creation");
    const Comm comm(me, handle);
    me.meet();
    void* const stream = is_last(me) ? nullptr : me.stream();
    const rfResult_t result =
        rfAllReduce(me.arena(), me.arena(), 9, rfInt32, rfSum, handle, stream);
    expect_error(outcome(me, handle, result), is_last(me) ? rfInvalidBuffer : rfRemoteError, handle,
                 {"sendbuff is device memory", "host rank"});
    me.meet();
  });
}

TEST_P(Devices, MemoryOfAnotherGpuWorksOrIsRefusedNamingBoth) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    if (gpu::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
    const int other = (me.device + 1) % gpu::device_count();
    const gpu::Memory memory = [&] {
      const gpu::DeviceScope scope(other);
      return gpu::allocate(kPartBytes);
    }();
    const bool reachable = me.share(gpu::enable_peer_access(me.device, other), me.size - 1);
    if (reachable) {
      const Comm comm(me);
      Sum{me, comm.get(), me.arena(), is_last(me) ? memory.get() : me.arena(), 1'000}.check();
    } else {
      const int device = (me.size - 1) % gpu::device_count();
      expect_refusal(
          me, {sum_into(me, memory.get()),
               {text("GPU {}", device), text("GPU {}", (device + 1) % gpu::device_count())}});
    }
    me.meet();
  });
}

TEST_P(Devices, CollectivesStillRunWhenTheGpuIsFull) {
  run([](Rank& me) {
    Comm comm(me);
    std::vector<gpu::Memory> ballast;
    me.meet();
    // The lowest rank on each GPU fills it.
    for (size_t bytes = size_t{1} << 36; me.id == me.device && bytes >= 4096;) {
      try {
        ballast.push_back(gpu::allocate(bytes));
      } catch (const std::exception&) {
        bytes /= 2;
      }
    }
    me.meet();
    play(comm, sampler(me.size, 100));
    play(comm, sampler(me.size, 3'000'000));
    play(comm, sampler(me.size, 5'000), [] { return 4; });
    me.meet();
  });
}

TEST_P(Devices, ALinkThatLosesWritesFallsBackToHostMemoryWithAWarning) {
  if (!GetParam().one_node()) GTEST_SKIP() << "needs one node";
  run({"RINGFENCE_KNOBS=drop_link=1"}, [](Rank& me) {
    Comm comm(me);
    const rfCommInfo_t info = info_of(comm.get());
    const std::string warning = rfGetLastWarning(comm.get());
    EXPECT_GE(info.hostLinks, me.id == 1 ? me.size - 1 : 1);
    EXPECT_TRUE(warning.find("host memory") != std::string::npos) << warning;
    EXPECT_TRUE(me.id == 1 || names_rank(warning, 1)) << warning;
    play(comm, sampler(me.size, 100));
    play(comm, sampler(me.size, 3'000'000));
  });
}

}  // namespace
}  // namespace rf::test
