// The drop-in on host ranks, called as frameworks call it.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "compat/fixture.hpp"
#include "compat/types.hpp"

namespace nccl {
namespace {

TEST_F(DropIn, EveryNameThatFrameworksImportResolves) {
  std::istringstream names(
      // PyTorch and CuPy
      "AllGather AllReduce AlltoAll Bcast Broadcast CommAbort CommCount CommCuDevice "
      "CommDeregister CommDestroy CommFinalize CommGetAsyncError CommInitAll CommInitRank "
      "CommInitRankConfig CommInitRankScalable CommRegister CommShrink CommSplit CommUserRank "
      "CommWindowDeregister CommWindowRegister DevCommCreate DevCommDestroy GetErrorString "
      "GetLastError GetUniqueId GetVersion GroupEnd GroupSimulateEnd GroupStart MemAlloc MemFree "
      "Recv RedOpCreatePreMulSum RedOpDestroy Reduce ReduceScatter Send "
      // JAX
      "AllGatherConfig AllReduceConfig AlltoAllConfig BroadcastConfig CommQueryProperties "
      "GetLsaDevicePointer GetLsaMultimemDevicePointer GetPeerDevicePointer PutSignal "
      "ReduceScatterConfig ResetDebugInit Signal WaitSignal "
      // nccl-tests and rccl-tests
      "Gather Scatter AllToAll AllToAllv AlltoAllv AllReduceWithBias");
  for (std::string name; names >> name;) {
    void* function = ::dlsym(RTLD_DEFAULT, ("nccl" + name).c_str());
    EXPECT_NE(function, nullptr) << name;
    EXPECT_EQ(::dlsym(RTLD_DEFAULT, ("pnccl" + name).c_str()), function) << name;
  }
}

TEST_F(DropIn, ReportsAReleaseThatHasAlltoAllButNoLaterCalls) {
  int version = 0;
  EXPECT_OK(ncclGetVersion(&version));
  EXPECT_EQ(version / 100, 228);
  EXPECT_TRUE(gives(kInvalidArgument, ncclGetVersion(nullptr), "null"));
  for (int code = -1; code < 10; ++code) EXPECT_GT(std::strlen(ncclGetErrorString(code)), 0U);
}

TEST_F(DropIn, EachCollectiveTakesItsArgumentsInNcclsOrder) {
  on_ranks(3, [](int rank, Comm comm) {
    const Ints in{10 * rank, (10 * rank) + 1, (10 * rank) + 2};
    const auto output = [&](auto call, size_t count, auto... between) {
      Ints out(3, -1);
      EXPECT_OK(call(in.data(), out.data(), count, kInt32, between..., comm, nullptr));
      return out;
    };
    const Ints untouched(3, -1);
    const Ints column{rank, 10 + rank, 20 + rank};
    EXPECT_EQ(output(ncclAllReduce, 3, kSum), (Ints{30, 33, 36}));
    EXPECT_EQ(output(ncclReduce, 3, kMax, 1), (rank == 1 ? Ints{20, 21, 22} : untouched));
    EXPECT_EQ(output(ncclReduceScatter, 1, kSum), (Ints{30 + (3 * rank), -1, -1}));
    EXPECT_EQ(output(ncclBroadcast, 3, 1), (Ints{10, 11, 12}));
    EXPECT_EQ(output(ncclAllGather, 1), (Ints{0, 10, 20}));
    EXPECT_EQ(output(ncclGather, 1, 2), (rank == 2 ? Ints{0, 10, 20} : untouched));
    EXPECT_EQ(output(ncclScatter, 1, 1), (Ints{10 + rank, -1, -1}));
    EXPECT_EQ(output(ncclAlltoAll, 1), column);
    EXPECT_EQ(output(ncclAllToAll, 1), column);

    for (auto* call : {ncclAlltoAllv, ncclAllToAllv}) {
      const std::array<size_t, 3> ones{1, 1, 1};
      const std::array<size_t, 3> up{0, 1, 2};
      const std::array<size_t, 3> turned{1, 2, 0};
      Ints out(3);
      EXPECT_OK(call(in.data(), ones.data(), up.data(), out.data(), ones.data(), turned.data(),
                     kInt32, comm, nullptr));
      EXPECT_EQ(out, (Ints{20 + rank, rank, 10 + rank}));
    }

    int value = rank;
    EXPECT_OK(ncclBcast(&value, 1, kInt32, 2, comm, nullptr));
    EXPECT_EQ(value, 2);
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclSend(&rank, 1, kInt32, (rank + 1) % 3, comm, nullptr));
    EXPECT_OK(ncclRecv(&value, 1, kInt32, (rank + 2) % 3, comm, nullptr));
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(value, (rank + 2) % 3);
  });
}

TEST_F(DropIn, TakesTheOddCallsThatNcclTestsAndPyTorchMake) {
  on_ranks(2, [](int rank, Comm comm) {
    EXPECT_OK(ncclAllReduce(nullptr, nullptr, 0, kFloat32, kSum, comm, nullptr));
    EXPECT_OK(ncclAllGather(nullptr, nullptr, 0, kFloat32, comm, nullptr));
    EXPECT_OK(ncclAlltoAll(nullptr, nullptr, 0, kFloat32, comm, nullptr));

    Ints data{10 * rank, (10 * rank) + 1};
    EXPECT_OK(ncclAlltoAll(data.data(), data.data(), 1, kInt32, comm, nullptr));
    EXPECT_EQ(data, (Ints{rank, 10 + rank}));
    EXPECT_OK(ncclGather(&data[rank], data.data(), 1, kInt32, 0, comm, nullptr));
    EXPECT_EQ(data, (rank == 0 ? Ints{0, 11} : Ints{1, 11}));

    int own = -1;
    EXPECT_OK(ncclGroupStart());
    for (const size_t count : {0U, 2U}) {
      EXPECT_OK(ncclSend(data.data(), count, kInt32, 1 - rank, comm, nullptr));
      EXPECT_OK(ncclRecv(data.data(), count, kInt32, 1 - rank, comm, nullptr));
    }
    EXPECT_OK(ncclSend(&rank, 1, kInt32, rank, comm, nullptr));
    EXPECT_OK(ncclRecv(&own, 1, kInt32, rank, comm, nullptr));
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(own, rank);

    int op = 0;
    int factor = 2 + rank;
    int value = 100;
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclRedOpCreatePreMulSum(&op, &factor, kInt32, 1, comm));
    EXPECT_OK(ncclAllReduce(&value, &value, 1, kInt32, op, comm, nullptr));
    EXPECT_OK(ncclRedOpDestroy(op, comm));
    factor = 0;
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(value, 500);
  });
}

TEST_F(DropIn, BuffersAndWindowsRegisterInsideAGroupAndOutliveFinalize) {
  on_ranks(2, [](int rank, Comm comm) {
    constexpr size_t kCount = 100000;
    void* send = nullptr;
    void* recv = nullptr;
    void* handle = nullptr;
    void* window = nullptr;
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclMemAlloc(&send, kCount * sizeof(int)));
    EXPECT_OK(ncclMemAlloc(&recv, kCount * sizeof(int)));
    EXPECT_OK(ncclCommRegister(comm, send, kCount * sizeof(int), &handle));
    EXPECT_OK(ncclCommWindowRegister(comm, recv, kCount * sizeof(int), &window, 1));
    EXPECT_OK(ncclGroupEnd());
    ASSERT_TRUE(send != nullptr && recv != nullptr && handle != nullptr && window != nullptr);

    std::fill_n(static_cast<int*>(send), kCount, rank + 1);
    EXPECT_OK(ncclAllReduce(send, recv, kCount, kInt32, kSum, comm, nullptr));
    EXPECT_EQ(Ints(static_cast<int*>(recv), static_cast<int*>(recv) + kCount), Ints(kCount, 3));

    void* refused = nullptr;
    EXPECT_TRUE(gives(kInvalidUsage, ncclCommWindowRegister(comm, send, 4096, &refused, 4),
                      "for collectives and puts"));
    EXPECT_OK(ncclCommFinalize(comm));
    EXPECT_OK(ncclCommDeregister(comm, handle));
    EXPECT_OK(ncclCommWindowDeregister(comm, window));
    EXPECT_OK(ncclMemFree(send));
    EXPECT_OK(ncclMemFree(recv));
  });
}

TEST_F(DropIn, PutsReachAWindowThatWasRegisteredWithoutWaiting) {
  std::atomic<bool> registered{false};
  on_ranks(2, [&](int rank, Comm comm) {
    void* memory = nullptr;
    EXPECT_OK(ncclMemAlloc(&memory, (4 + rank) * sizeof(int)));
    const std::span part(static_cast<int*>(memory), 4 + rank);
    std::ranges::fill(part, 0);
    void* window = nullptr;
    if (rank == 1) registered.wait(false);
    EXPECT_OK(ncclCommWindowRegister(comm, part.data(), part.size() * sizeof(int), &window, 1));
    registered = true;
    registered.notify_all();
    const Ints mine(2, 10 + rank);
    Ints wait{2, 1 - rank, 3, 0};
    EXPECT_OK(ncclPutSignal(mine.data(), 2, kInt32, 1 - rank, window, 4, 3, 0, 0, comm, nullptr));
    EXPECT_OK(ncclSignal(1 - rank, 3, 0, 0, comm, nullptr));
    EXPECT_OK(ncclWaitSignal(1, wait.data(), comm, nullptr));
    EXPECT_EQ(Ints(part.begin(), part.begin() + 4), (Ints{0, 11 - rank, 11 - rank, 0}));
    EXPECT_OK(ncclCommWindowDeregister(comm, window));
    EXPECT_OK(ncclMemFree(memory));
  });
}

TEST_F(DropIn, NullHandlesAndEmptyAllocationsAreHarmless) {
  void* empty = &empty;
  EXPECT_OK(ncclMemAlloc(&empty, 0));
  EXPECT_EQ(empty, nullptr);
  EXPECT_OK(ncclMemFree(nullptr));
  EXPECT_OK(ncclCommFinalize(nullptr));
  EXPECT_OK(ncclCommDestroy(nullptr));
  EXPECT_OK(ncclCommAbort(nullptr));
  on_ranks(1, [](int, Comm comm) {
    EXPECT_OK(ncclCommDeregister(comm, nullptr));
    EXPECT_TRUE(gives(kInvalidArgument, ncclCommGetAsyncError(comm, nullptr), "null"));
  });
}

TEST_F(DropIn, OneThreadCreatesDrivesAndEndsSeveralRanks) {
  for (const bool from_id : {false, true}) {
    std::array<Comm, 2> comms{};
    if (from_id) {
      const Id id = new_id();
      EXPECT_OK(ncclGroupStart());
      for (int rank = 0; rank < 2; ++rank) {
        const Config gone_before_the_group_ends;
        EXPECT_OK(ncclCommInitRankConfig(&comms[rank], 2, id, rank, &gone_before_the_group_ends));
      }
      EXPECT_OK(ncclGroupEnd());
    } else {
      EXPECT_OK(ncclCommInitAll(comms.data(), 2, nullptr));
    }
    Ints data{1, 2};
    EXPECT_OK(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_OK(ncclAllReduce(&data[rank], &data[rank], 1, kInt32, kSum, comms[rank], nullptr));
    }
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(data, (Ints{3, 3}));

    Ints facts(3);
    EXPECT_OK(ncclCommCount(comms[1], facts.data()));
    EXPECT_OK(ncclCommUserRank(comms[1], &facts[1]));
    EXPECT_OK(ncclCommCuDevice(comms[1], &facts[2]));
    EXPECT_EQ(facts, (Ints{2, 1, -1}));

    EXPECT_OK(ncclGroupStart());  // PyTorch ends its communicators in a group
    for (Comm comm : comms) EXPECT_OK(from_id ? ncclCommAbort(comm) : ncclCommFinalize(comm));
    EXPECT_OK(ncclGroupEnd());
    for (Comm comm : comms) {
      EXPECT_TRUE(gives(from_id ? kInvalidArgument : kSuccess, ncclCommDestroy(comm)));
    }
  }
}

TEST_F(DropIn, SplitAndShrinkLeaveRanksOut) {
  on_ranks(3, [](int rank, Comm comm) {
    Comm child = &child;
    EXPECT_OK(ncclCommSplit(comm, rank == 0 ? -1 : 7, rank, &child, nullptr));
    EXPECT_EQ(child != nullptr ? sum_of(rank, child) : -1, rank == 0 ? -1 : 3);
    EXPECT_OK(ncclCommDestroy(child));
    int excluded = 1;
    if (rank == excluded) return;
    EXPECT_OK(ncclCommShrink(comm, &excluded, 1, &child, nullptr, 0));
    EXPECT_EQ(sum_of(rank, child), 2);
    EXPECT_OK(ncclCommDestroy(child));
  });
}

TEST_F(DropIn, ConfigsOfEveryReleaseAreTaken) {
  const auto works = [](const void* config) {
    Comm comm = nullptr;
    EXPECT_OK(ncclCommInitRankConfig(&comm, 1, new_id(), 0, config));
    return comm != nullptr && ncclCommDestroy(comm) == kSuccess;
  };
  Config oldest;  // 2.14's ends after `blocking`, so what follows is no part of it
  oldest.size = 20;
  oldest.max_ctas = -5;
  EXPECT_TRUE(works(&oldest));

  struct {
    Config start;
    std::array<int, 40> later{1, INT_MIN, 7};
  } newer;
  newer.start.size = sizeof newer;
  newer.start.version = 29900;
  newer.start.max_ctas = 1000;
  EXPECT_TRUE(works(&newer));
}

TEST_F(DropIn, ABadConfigIsRefusedAndLeavesNoHandle) {
  const auto refused = [](auto Config::* field, auto value, const char* words) {
    Config config;
    config.*field = value;
    Comm comm = &comm;
    const int result = ncclCommInitRankConfig(&comm, 1, Id{}, 0, &config);
    EXPECT_EQ(comm, nullptr);
    return gives(kInvalidArgument, result, words);
  };
  EXPECT_TRUE(refused(&Config::size, 0U, "NCCL_CONFIG_INITIALIZER"));
  EXPECT_TRUE(refused(&Config::magic, 0U, "NCCL_CONFIG_INITIALIZER"));
  EXPECT_TRUE(refused(&Config::blocking, 2, "config.blocking"));
  EXPECT_TRUE(refused(&Config::max_ctas, 0, "config.maxCTAs"));
}

TEST_F(DropIn, AMismatchShowsBothCallsOnAnyThread) {
  on_ranks(2, [](int rank, Comm comm) {
    std::vector<float> data(1024);
    const int result = ncclAllReduce(data.data(), data.data(), rank == 0 ? 1024 : 1022, kFloat32,
                                     kSum, comm, nullptr);
    const std::string own = "rank " + std::to_string(rank) + ": ";
    EXPECT_TRUE(gives(kInvalidUsage, result, own.c_str()));
    on_threads(1, [&](int) {
      const std::string message = ncclGetLastError(nullptr);  // this thread has called nothing
      EXPECT_NE(message.find("1024 x float32"), std::string::npos) << message;
      EXPECT_NE(message.find("1022 x float32"), std::string::npos) << message;
      EXPECT_TRUE(std::string(ncclGetLastError(comm)).starts_with(own));
    });
  });
}

TEST_F(DropIn, AWatchdogThatPollsGetsTheMessageOfAFailureThatNoCallReported) {
  std::array<Comm, 2> comms{};
  ASSERT_TRUE(gives(kSuccess, ncclCommInitAll(comms.data(), 2, nullptr)));
  EXPECT_OK(ncclCommAbort(comms[1]));
  int state = kSuccess;
  on_threads(1, [&](int) {
    for (int tries = 0; tries < 2000 && state == kSuccess; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      EXPECT_OK(ncclCommGetAsyncError(comms[0], &state));
    }
  });
  EXPECT_TRUE(gives(kRemoteError, state, "rank 1"));
  EXPECT_OK(ncclCommAbort(comms[0]));
}

TEST_F(DropIn, ErrorsHaveCodesThatOlderProgramsKnow) {
  on_ranks(1, [](int, Comm comm) {
    EXPECT_TRUE(gives(kInvalidArgument,
                      ncclAllReduce(nullptr, nullptr, 8, kInt32, kSum, comm, nullptr), "buff"));
  });
  ::setenv("RINGFENCE_TIMEOUT", "0.2", 1);
  Comm comm = nullptr;
  EXPECT_TRUE(gives(kRemoteError, ncclCommInitRank(&comm, 2, new_id(), 0), "rank 1"));
}

TEST_F(DropIn, WhatIsNotOfferedSaysSo) {
  for (const char* name : {"ncclDevCommCreate", "ncclParamGet", "ncclSetEncryption"}) {
    auto* call = reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, name));
    ASSERT_NE(call, nullptr);
    const std::string words = name + std::string(": Ringfence doesn't offer");
    EXPECT_TRUE(gives(kInvalidUsage, call(), words.c_str()));
  }
}

TEST_F(DropIn, SimulatingGivesMicrosecondsAndRunsNothing) {
  on_ranks(2, [](int rank, Comm comm) {
    Ints data(1 << 20, 1);
    SimInfo info;
    for (SimInfo* given : {&info, static_cast<SimInfo*>(nullptr)}) {
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclAllReduce(data.data(), data.data(), data.size(), kInt32, kSum, comm, nullptr));
      EXPECT_TRUE(
          gives(given != nullptr ? kSuccess : kInvalidArgument, ncclGroupSimulateEnd(given)));
    }
    EXPECT_NEAR(info.microseconds, 4194304 / 8e3, 5);  // the model has a core copy 8 GB/s
    EXPECT_EQ(data, Ints(1 << 20, 1));
    EXPECT_EQ(sum_of(rank + 1, comm), 3);
  });
}

TEST_F(DropIn, CallsThatOnlyMoveDataNeedEqualBytesAndNotEqualTypes) {
  on_ranks(2, [](int rank, Comm comm) {
    const size_t count = rank == 0 ? 8 : 32;
    const int type = rank == 0 ? kInt32 : kInt8;
    const Ints own(16, rank + 1);
    Ints out(16);
    EXPECT_OK(rank == 0 ? ncclSend(own.data(), count, type, 1, comm, nullptr)
                        : ncclRecv(out.data(), count, type, 0, comm, nullptr));
    EXPECT_EQ(out[7], rank);
    for (auto* call : {ncclAllGather, ncclAlltoAll}) {
      out.assign(16, 0);
      EXPECT_OK(call(own.data(), out.data(), count, type, comm, nullptr));
      EXPECT_EQ((Ints{out[7], out[15]}), (Ints{1, 2}));
    }
    for (auto* call : {ncclBroadcast, ncclGather, ncclScatter}) {
      out.assign(16, 0);
      EXPECT_OK(call(own.data(), out.data(), count, type, 1, comm, nullptr));
      EXPECT_TRUE(rank == 0 || out[7] == (call == ncclGather ? 1 : 2));
    }
    EXPECT_TRUE(gives(kInvalidUsage,
                      ncclAllReduce(own.data(), out.data(), count, type, kSum, comm, nullptr),
                      "match"));
  });
}

TEST_F(DropIn, TypesThatNcclLacksAreRefused) {
  on_ranks(1, [](int rank, Comm comm) {
    EXPECT_TRUE(gives(kInvalidArgument, ncclAllReduce(&rank, &rank, 1, 12, kSum, comm, nullptr),
                      "datatype"));
  });
}

TEST_F(DropIn, Fp8IsFnuzOnGfx942Alone) {
  using rf::compat::as_reduced_on;
  EXPECT_EQ(as_reduced_on("gfx942", rfFloat8e4m3), rfFloat8e4m3fnuz);
  EXPECT_EQ(as_reduced_on("gfx942", rfFloat8e5m2), rfFloat8e5m2fnuz);
  EXPECT_EQ(as_reduced_on("gfx942", rfBfloat16), rfBfloat16);
  for (const char* target : {"gfx950", "gfx1201", "sm_90", ""}) {
    EXPECT_EQ(as_reduced_on(target, rfFloat8e4m3), rfFloat8e4m3) << target;
  }
}

TEST_F(DropIn, ACallsOwnConfigIsTakenUnlessItBinds) {
  on_ranks(2, [](int rank, Comm comm) {
    int sum = 0;
    const auto call = [&](const CallConfig* config) {
      return ncclAllReduceConfig(&rank, &sum, 1, kInt32, kSum, comm, nullptr, config);
    };
    const CallConfig hint{.max_ctas = 2, .algorithms = "Ring", .force = 0};
    const CallConfig forced{.algorithms = "Ring"};
    const CallConfig with_event{.event = &sum};
    const CallConfig raw{.magic = 0};
    EXPECT_TRUE(gives(kInvalidUsage, call(&forced), "forceAlgSelection"));
    EXPECT_TRUE(gives(kInvalidUsage, call(&with_event), "launchCompletionEvent"));
    EXPECT_TRUE(gives(kInvalidArgument, call(&raw), "INITIALIZER"));
    EXPECT_EQ(sum, 0);
    EXPECT_OK(call(nullptr));
    EXPECT_OK(call(&hint));
    EXPECT_EQ(sum, 1);
  });
}

TEST_F(DropIn, PropertiesReportNoDeviceApiAndStayInsideTheCallersStruct) {
  on_ranks(2, [](int rank, Comm comm) {
    Properties properties;
    properties.later.fill(0xff);
    properties.size -= 8;
    EXPECT_OK(ncclCommQueryProperties(comm, &properties));
    EXPECT_EQ((Ints{properties.rank, properties.ranks}), (Ints{rank, 2}));
    EXPECT_FALSE(properties.device_api);
    EXPECT_EQ(properties.teams, 2) << "no rank may seem to reach another's windows";
    EXPECT_EQ((Ints{properties.later.end()[-9], properties.later.end()[-8]}), (Ints{0, 0xff}));
    EXPECT_TRUE(gives(kInvalidUsage, ncclCommQueryProperties(comm, nullptr), "INITIALIZER"));
  });
}

TEST_F(DropIn, PyTorchsFlightRecorderGetsADumpEvenOfADeadHandle) {
  std::unordered_map<std::string, std::string> dump;
  EXPECT_OK(ncclCommDump(nullptr, dump));
  EXPECT_TRUE(dump.empty());
  on_ranks(1, [&](int, Comm comm) {
    sum_of(1, comm);
    EXPECT_OK(ncclCommDump(static_cast<ncclComm*>(comm), dump));
  });
  EXPECT_EQ(dump["collectives"], "1");
}

}  // namespace
}  // namespace nccl
