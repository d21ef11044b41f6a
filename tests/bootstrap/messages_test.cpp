// Messages, losses and regrouping between ranks that have met.
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/shared_memory.hpp"
#include "bootstrap/meshes.hpp"

namespace rf::test {
namespace {

using namespace std::chrono_literals;

void join_and_idle(const rfUniqueId& id, int rank, int ranks) {
  const auto mesh = join(id, rank, ranks);
  mesh->connect(everyone(ranks), ample());
  std::this_thread::sleep_for(100s);
}

TEST(Messages, KeepTheirOrderWhenBothSidesDialAtOnce) {
  const Meshes meshes = meet_as_threads(2);
  const auto body = [](int from, size_t number) {
    const size_t size = number % 50 == 7 ? kMaxMessageBytes : number;
    return Bytes(size, static_cast<std::byte>(number + from));
  };
  all_succeed(2, [&](int rank) {
    for (size_t i = 0; i < 200; ++i) meshes[rank]->send(1 - rank, Topic::Setup, body(rank, i));
    for (size_t i = 0; i < 200; ++i) {
      ASSERT_TRUE(meshes[rank]->receive(1 - rank, Topic::Setup, ample()).body == body(1 - rank, i));
    }
  });
}

TEST(Messages, CarryTheirOwnDescriptor) {
  const Meshes meshes = meet_as_threads(2);
  for (int i = 0; i < 20; ++i) {
    const SharedMemory memory = SharedMemory::create(4096);
    *memory.data() = static_cast<std::byte>(i);
    meshes[0]->send(1, Topic::Window, Bytes(i * size_t{30000}),
                    i % 3 == 0 ? -1 : memory.fd().get());
  }
  for (int i = 0; i < 20; ++i) {
    const Message message = meshes[1]->receive(0, Topic::Window, ample());
    ASSERT_EQ(static_cast<bool>(message.fd), i % 3 != 0);
    if (!message.fd) continue;
    EXPECT_EQ(static_cast<int>(*SharedMemory::map(message.fd, 0, 1, false).data()), i);
  }
}

TEST(Messages, HaveASizeLimit) {
  const Meshes meshes = meet_as_threads(2);
  EXPECT_TRUE(
      is_error(outcome_of([&] { meshes[0]->send(1, Topic::Setup, Bytes(kMaxMessageBytes + 1)); }),
               rfInternalError, "the limit is 1048576"));
}

TEST(Messages, SentJustBeforeDestructionArriveBeforeTheGoodbye) {
  for (int repeat = 0; repeat < 50; ++repeat) {
    Meshes meshes = meet_as_threads(2);
    std::atomic<int> heard = 0;
    meshes[1]->on_message(Topic::Failure, [&](const Message&) { ++heard; });
    Losses losses(*meshes[1]);
    all_succeed(2, [&](int rank) {
      meshes[rank]->send(1 - rank, Topic::Failure, {});
      if (rank == 0) meshes[0].reset();
    });
    EXPECT_TRUE(losses.first().goodbye);
    ASSERT_EQ(heard, 1);
    EXPECT_EQ(losses.seen().size(), 1);
  }
}

TEST(Messages, WaitForTheirHandlerAndItsExceptionLosesTheSender) {
  const Meshes meshes = meet_as_threads(2);
  meshes[0]->send(1, Topic::Recorder, bytes_of("first"));
  meshes[0]->send(1, Topic::Recorder, bytes_of("second"));
  meshes[0]->send(1, Topic::Setup, {});
  meshes[1]->receive(0, Topic::Setup, ample());
  meshes[1]->on_message(Topic::Recorder, [](const Message& message) {
    fail(rfRemoteError, "cannot parse {}", text_of(message.body));
  });
  const Mesh::Loss loss = Losses(*meshes[1]).first();
  EXPECT_EQ(loss.peer, 0);
  EXPECT_EQ(loss.cause, "sent a bad message: cannot parse first");
  EXPECT_EQ(Losses(*meshes[0]).first().peer, 1);
}

TEST(Messages, AReplacedHandlerHasStoppedRunning) {
  const Meshes meshes = meet_as_threads(2);
  std::atomic<int> stage = 0;
  meshes[1]->on_message(Topic::Setup, [&](const Message&) {
    stage = 1;
    std::this_thread::sleep_for(50ms);
    stage = 2;
  });
  meshes[0]->send(1, Topic::Setup, {});
  ASSERT_TRUE(eventually([&] { return stage > 0; }));
  meshes[1]->on_message(Topic::Setup, {});
  EXPECT_EQ(stage, 2);
}

TEST(Loss, OfARankThatNeverConnectedIsNoticedFromEitherSide) {
  Meshes meshes = meet_as_threads(4);
  meshes[3].reset();
  const std::array gone{3};
  const auto errors = on_threads(3, [&](int rank) {
    if (rank == 2) meshes[rank]->receive(3, Topic::Setup, ample());
    meshes[rank]->connect(gone, ample());
  });
  for (const Error& error : errors) EXPECT_TRUE(is_error(error, rfRemoteError, "rank 3 exited"));
}

TEST(Loss, ComesWithAKillButNotWithAStop) {
  ChildRank child([](const rfUniqueId& id) { join_and_idle(id, 1, 2); });
  const rfUniqueId id = make_unique_id("=lo");
  child.start(id);
  const auto mesh = join(id, 0, 2);
  EXPECT_NE(mesh->process(0), mesh->process(1));
  EXPECT_EQ(mesh->host(0), mesh->host(1));
  mesh->connect(everyone(2), ample());
  Losses losses(*mesh);

  child.stop();
  for (int i = 0; i < 4; ++i) mesh->send(1, Topic::Setup, Bytes(kMaxMessageBytes));
  EXPECT_TRUE(is_error(outcome_of([&] { mesh->receive(1, Topic::Setup, Deadline(0.2)); }),
                       rfTimeout, "rank 1 didn't answer"));
  EXPECT_TRUE(losses.seen().empty());

  child.kill();
  mesh->send(1, Topic::Setup, {});  // no SIGPIPE
  EXPECT_EQ(losses.first().cause, "exited or was killed");
  EXPECT_FALSE(losses.first().goodbye);
}

TEST(Loss, IsNotHiddenByAForkedChild) {
  // The grandchild lives until this test closes the pipe.
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Fd reading(ends[0]);
  const Fd writing(ends[1]);
  ChildRank child([&](const rfUniqueId& id) {
    ::close(ends[1]);
    const auto mesh = join(id, 1, 2);
    mesh->receive(0, Topic::Setup, ample());
    char byte = 0;
    std::_Exit(::fork() == 0 ? static_cast<int>(::read(ends[0], &byte, 1)) : 0);
  });
  const rfUniqueId id = make_unique_id("=lo");
  child.start(id);
  const auto mesh = join(id, 0, 2);
  mesh->send(1, Topic::Setup, {});
  EXPECT_EQ(Losses(*mesh).first().cause, "exited or was killed");
}

TEST(Loss, IsNotCausedByAForkedChildThatDestroysItsCopy) {
  Meshes meshes = meet_as_threads(2);
  all_succeed(2, [&](int rank) { meshes[rank]->connect(everyone(2), ample()); });
  ChildRank child([&](const rfUniqueId&) { meshes.clear(); });
  child.start({});
  EXPECT_EQ(child.wait(), 0);
  meshes[0]->send(1, Topic::Setup, bytes_of("still here"));
  EXPECT_EQ(text_of(meshes[1]->receive(0, Topic::Setup, ample()).body), "still here");
}

TEST(Regrouping, SurvivesDeadRanksAndTheOldMeshsDestruction) {
  Meshes meshes = meet_as_threads(5);
  const uint64_t old_id = meshes[0]->id();
  meshes[0].reset();
  const std::array members{3, 1, 4, 2};
  all_succeed(4, [&](int place) {
    const int old_rank = members.at(place);
    const auto mesh = meshes[old_rank]->meet_again(members, on_loopback(old_rank), ample());
    meshes[old_rank].reset();
    EXPECT_EQ(mesh->rank(), place);
    EXPECT_NE(mesh->id(), old_id);
    EXPECT_EQ(text_of(mesh->info(2)), "info 4");
    EXPECT_EQ(mesh->all_gather(everyone(4), {}, ample()).size(), 4);
  });
}

TEST(Regrouping, KeepsCallsApartWhenHistoriesDiffer) {
  const Meshes meshes = meet_as_threads(3);
  const std::vector<std::vector<int>> lists{{0, 1}, {0, 1, 2}, {2, 0}, {0, 1}, {0, 2}, {0, 1, 2}};
  all_succeed(3, [&](int rank) {
    for (size_t call = 0; call < lists.size(); ++call) {
      const std::vector<int>& list = lists[call];
      if (std::ranges::count(list, rank) == 0) continue;
      const auto values =
          meshes[rank]->all_gather(list, bytes_of(text("{} {}", call, rank)), ample());
      for (size_t i = 0; i < list.size(); ++i) {
        EXPECT_EQ(text_of(values.at(i)), text("{} {}", call, list[i]));
      }
    }
  });
}

TEST(Regrouping, GathersMoreThanOneMessageHolds) {
  Meshes meshes = meet_as_threads(3);
  const auto value = [](int rank) { return Bytes(kMaxMessageBytes, static_cast<std::byte>(rank)); };
  all_succeed(3, [&](int rank) {
    const auto values = meshes[rank]->all_gather(everyone(3), value(rank), ample());
    meshes[rank].reset();
    EXPECT_TRUE((values == std::vector{value(0), value(1), value(2)}));
  });
}

TEST(Regrouping, NamesALostMember) {
  for (const int lost : {0, 2}) {
    Meshes meshes = meet_as_threads(3);
    meshes[lost].reset();
    const auto errors = on_threads(2, [&](int i) {
      meshes[lost == 0 ? i + 1 : i]->meet_again(everyone(3), on_loopback(), ample());
    });
    for (const Error& error : errors) {
      EXPECT_TRUE(is_error(error, rfRemoteError, text("rank {} exited", lost)));
    }
  }
}

TEST(Regrouping, NamesAnAbsentMemberAndWorksWithoutIt) {
  const Meshes meshes = meet_as_threads(3);
  all_succeed(2, [&](int rank) {
    const Deadline deadline(rank == 0 ? 30 : 0.1);
    EXPECT_TRUE(is_error(outcome_of([&] { meshes[rank]->all_gather(everyone(3), {}, deadline); }),
                         rfTimeout, "rank 2 didn't join"));
    EXPECT_EQ(meshes[rank]->meet_again(everyone(2), on_loopback(), ample())->ranks(), 2);
  });
}

TEST(Regrouping, FailsWhenAMemberAborts) {
  const Meshes meshes = meet_as_threads(4);
  const auto errors = on_threads(3, [&](int rank) {
    const Deadline deadline(30, [&] {
      if (rank == 1) fail(rfAborted, "it was told to");
    });
    meshes[rank]->all_gather(everyone(4), {}, deadline);
  });
  EXPECT_TRUE(is_error(errors[0], rfRemoteError, "rank 1 gave up: it was told to"));
  EXPECT_EQ(errors[1].code(), rfAborted);
  EXPECT_TRUE(is_error(errors[2], rfRemoteError, "rank 1 gave up: it was told to"));
}

TEST(Regrouping, RefusesBadLists) {
  const Meshes meshes = meet_as_threads(2);
  for (const auto& list : std::vector<std::vector<int>>{{}, {1}, {0, 0}, {0, 2}, {-1, 0}}) {
    EXPECT_EQ(outcome_of([&] { meshes[0]->all_gather(list, {}, ample()); }).code(),
              rfInvalidArgument);
  }
}

}  // namespace
}  // namespace rf::test
