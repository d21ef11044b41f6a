// How ranks meet, and how a meeting fails.
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "bootstrap/channel.hpp"
#include "bootstrap/dialler.hpp"
#include "bootstrap/meshes.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/socket.hpp"

namespace rf::test {
namespace {

Fd connect_to(const Endpoint& listener, bool local) {
  sockaddr_storage address{};
  const socklen_t size =
      local ? unix_address(listener.name, address) : listener.addresses[0].to(address);
  Fd socket(::socket(address.ss_family, SOCK_STREAM, 0));
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) {
    fail_errno("connect");
  }
  return socket;
}

/// Joins without a Mesh, so that the test decides what it claims and when it goes.
Channel claim_at(const rfUniqueId& id, const Claim& claim) {
  Channel channel(Dialler(read_unique_id(id), true, 0, kMaxSilence).advance(), true, 65536);
  Writer entry;
  write_member(entry.put(claim), {});
  channel.send(Parcel(Kind::Join, entry.take()));
  return channel;
}

/// An all-gather between threads, as MPI would offer between processes.
struct ThreadGather {
  struct Seat {
    ThreadGather* shared;
    int rank;
  };
  explicit ThreadGather(int ranks) : barrier(ranks), sources(static_cast<size_t>(ranks)) {}

  static int call(void* context, const void* send, void* recv, size_t bytes) {
    const auto [shared, rank] = *static_cast<Seat*>(context);
    shared->sources[rank] = send;
    shared->barrier.arrive_and_wait();
    for (size_t i = 0; i < shared->sources.size(); ++i) {
      std::memcpy(static_cast<char*>(recv) + i * bytes, shared->sources[i], bytes);
    }
    shared->barrier.arrive_and_wait();
    return 0;
  }

  std::barrier<> barrier;
  std::vector<const void*> sources;
};

TEST(Meeting, EveryRankSeesEveryPeersInfo) {
  for (const int ranks : {1, 2, 8, 9, 100}) {
    const Meshes meshes = meet_as_threads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const Mesh& mesh = *meshes[rank];
      EXPECT_EQ(mesh.rank(), rank);
      EXPECT_EQ(mesh.ranks(), ranks);
      EXPECT_EQ(mesh.id(), meshes[0]->id());
      for (int peer = 0; peer < ranks; ++peer) {
        EXPECT_EQ(text_of(mesh.info(peer)), "info " + std::to_string(peer));
        EXPECT_EQ(mesh.host(peer), mesh.host(rank));
        EXPECT_EQ(mesh.process(peer), mesh.process(rank));
      }
    }
  }
}

TEST(Meeting, NeedsNoInterfaceOnOneHost) {
  const rfUniqueId id = make_unique_id("=nothing");
  EXPECT_EQ(read_unique_id(id).addresses[0].port, 0);
  all_succeed(2, [&](int rank) {
    const auto mesh = Mesh::meet(id, rank, 2, {"=nothing", {}}, ample());
    EXPECT_EQ(mesh->all_gather(everyone(2), {}, ample()).size(), 2);
  });
}

TEST(Meeting, NamesTheRanksThatDidNotCome) {
  const rfUniqueId id = make_unique_id("=lo");
  const Channel early = claim_at(id, {.rank = 2, .ranks = 4});
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 0, 4, Deadline(0.1)); }), rfTimeout,
                       "ranks 1 and 3 didn't join within 0.1 s"));
}

TEST(Meeting, RefusesTwoClaimsToOneRank) {
  const rfUniqueId id = make_unique_id("=lo");
  for (const Error& error : on_threads(3, [&](int i) { join(id, std::min(i, 1), 3); })) {
    EXPECT_TRUE(is_error(error, rfMismatch, "two callers claim rank 1"));
  }
}

TEST(Meeting, RefusesDifferentSizes) {
  const rfUniqueId id = make_unique_id("=lo");
  const Channel other = claim_at(id, {.rank = 1, .ranks = 2});
  for (const Error& error : on_threads(2, [&](int i) { join(id, i * 2, 3); })) {
    EXPECT_TRUE(is_error(error, rfMismatch, "rank 1 was given 2"));
  }
}

TEST(Meeting, RefusesAnotherVersion) {
  const rfUniqueId id = make_unique_id("=lo");
  const Channel other = claim_at(id, {.version = 990203, .rank = 1, .ranks = 2});
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 0, 2); }), rfMismatch, "rank 1 runs 99.2.3"));
}

TEST(Meeting, FailsWhenARankDies) {
  const rfUniqueId id = make_unique_id("=lo");
  claim_at(id, {.rank = 1, .ranks = 3});
  EXPECT_TRUE(
      is_error(outcome_of([&] { join(id, 0, 3); }), rfRemoteError, "rank 1 exited or was killed"));
}

TEST(Meeting, FailsWhenARankAborts) {
  const rfUniqueId id = make_unique_id("=lo");
  Channel other = claim_at(id, {.rank = 0, .ranks = 3});
  const Deadline aborted(30, [] { fail(rfAborted, "it was told to"); });
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 1, 3, aborted); }), rfAborted, "told to"));
  const Bytes verdict = other.receive().value_or(Frame{}).body;
  Reader reader(verdict);
  EXPECT_TRUE(is_error(read_error(reader), rfRemoteError,
                       "rank 1 gave up while the ranks were meeting: it was told to"));
}

TEST(Meeting, TellsALatecomerThatItIsOver) {
  const rfUniqueId id = make_unique_id("=lo");
  const auto first = join(id, 0, 1);
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 0, 1); }), rfRemoteError, "is over"));
}

TEST(Meeting, RefusesBadArguments) {
  rfUniqueId id = make_unique_id("=lo");
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 2, 2); }), rfInvalidArgument, "rank is 2"));
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 0, 65537); }), rfInvalidArgument, "1 to 65536"));
  EXPECT_EQ(join(id, 0, 1)->ranks(), 1);
  ++id.internal[100];
  EXPECT_TRUE(is_error(outcome_of([&] { join(id, 0, 1); }), rfInvalidArgument, "damaged"));
  EXPECT_TRUE(is_error(outcome_of([&] { join({}, 0, 1); }), rfInvalidArgument, "rfGetUniqueId"));
}

TEST(Meeting, IgnoresJunkSilenceAndOtherJobs) {
  const rfUniqueId id = make_unique_id("=lo");
  const Endpoint listener = read_unique_id(id);
  // But for the token, this would take rank 0.
  Writer entry;
  write_member(entry.put(Claim{.rank = 0, .ranks = 2}), {});
  Bytes intruder = entry.take();
  const Bytes front =
      Writer()
          .put(Knock{.token = {listener.token[0], listener.token[1] + 1}})
          .put(Channel::Header{.bytes = static_cast<uint32_t>(intruder.size()), .kind = Kind::Join})
          .take();
  intruder.insert(intruder.begin(), front.begin(), front.end());

  std::vector<Fd> strangers;
  for (const bool local : {true, false}) {
    for (int i = 0; i < 100; ++i) strangers.push_back(connect_to(listener, local));
    for (const Bytes& junk : {bytes_of("GET /"), Bytes(10000, std::byte{0xff}), intruder}) {
      strangers.push_back(connect_to(listener, local));
      ::send(strangers.back().get(), junk.data(), junk.size(), MSG_NOSIGNAL);
    }
  }
  all_succeed(2, [&](int rank) { EXPECT_EQ(text_of(join(id, rank, 2)->info(0)), "info 0"); });
}

TEST(Meeting, LeavesNoDescriptorOrThread) {
  const auto cycle = [] {
    const rfUniqueId id = make_unique_id("=lo");
    all_succeed(2, [&](int rank) { join(id, rank, 2)->all_gather(everyone(2), {}, ample()); });
  };
  cycle();  // a sanitizer starts a thread of its own
  const size_t descriptors = open_descriptors();
  const size_t threads = running_threads();
  for (int i = 0; i < 200; ++i) {
    cycle();
    ASSERT_EQ(open_descriptors(), descriptors);
  }
  EXPECT_TRUE(eventually([&] { return running_threads() <= threads; }));
}

TEST(Meeting, UnusedIdsNeitherPileUpNorBlockExit) {
  ChildRank child([](const rfUniqueId&) {
    const rfUniqueId oldest = make_unique_id("=lo");
    for (size_t i = 0; i < 2 * kMaxUnusedIds; ++i) make_unique_id("=lo");
    const bool bounded = running_threads() < kMaxUnusedIds + 10;
    const bool expired = outcome_of([&] { join(oldest, 0, 1); }).code() == rfRemoteError;
    std::exit(bounded && expired ? 0 : 1);  // NOLINT(concurrency-mt-unsafe): that is the test
  });
  child.start({});
  EXPECT_EQ(child.wait(), 0);
}

TEST(Meeting, RaisesTheFileLimitForAFullMeshOf64) {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  if (before.rlim_max < 10000) GTEST_SKIP() << "the hard limit on open files is too low";
  const rlimit low{128, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &low), 0);
  const Meshes meshes = meet_as_threads(64);
  all_succeed(64, [&](int rank) { meshes[rank]->connect(everyone(64), ample()); });
  EXPECT_GE(open_descriptors(), 64 * 63);
}

TEST(Meeting, SaysAtOnceThatTheFileLimitIsTooLow) {
  ChildRank child([](const rfUniqueId&) {
    const rlimit low{100, 100};
    if (::setrlimit(RLIMIT_NOFILE, &low) != 0) fail_errno("setrlimit");
    const Error error = outcome_of([] { join(make_unique_id("=lo"), 0, 200, Deadline(3)); });
    if (!is_error(error, rfRemoteError, "each of 200 ranks, but may have 100")) throw Error(error);
  });
  child.start({});
  EXPECT_EQ(child.wait(), 0);
}

TEST(Meeting, GivesTheRosterToThoseBelowARankThatNeverPassesItOn) {
  // The claim has no listener, so to rank 0 it has died since.
  const rfUniqueId id = make_unique_id("=lo");
  const Channel dead = claim_at(id, {.rank = 1, .ranks = 12});
  Meshes meshes(12);
  all_succeed(12, [&](int rank) {
    if (rank != 1) meshes[rank] = join(id, rank, 12);
  });
  EXPECT_EQ(text_of(meshes[11]->info(10)), "info 10");
  const auto errors = on_threads(12, [&](int rank) {
    if (rank != 1) meshes[rank]->all_gather(everyone(12), {}, ample());
  });
  EXPECT_TRUE(is_error(errors[11], rfRemoteError, "rank 1 is unreachable"));
}

TEST(Meeting, WorksThroughTheCallersAllGather) {
  ThreadGather shared(3);
  all_succeed(3, [&](int rank) {
    ThreadGather::Seat seat{&shared, rank};
    const auto mesh =
        Mesh::meet(ThreadGather::call, &seat, rank, 3, {"=lo", Bytes(rank * size_t{2048})});
    EXPECT_EQ(mesh->info(1).size(), 2048);
    EXPECT_EQ(text_of(mesh->all_gather(everyone(3), bytes_of(text("{}", rank)), ample())[2]), "2");
  });
}

TEST(Meeting, SpreadsFailuresThroughTheCallersAllGather) {
  ThreadGather shared(2);
  const auto meet = [&](int place, int rank, size_t info_bytes) {
    ThreadGather::Seat seat{&shared, place};
    Mesh::meet(ThreadGather::call, &seat, rank, 2, {"=lo", Bytes(info_bytes)});
  };
  for (const Error& error : on_threads(2, [&](int place) { meet(place, 0, 0); })) {
    EXPECT_TRUE(is_error(error, rfMismatch, "rank 1 claims rank 0"));
  }
  const auto errors = on_threads(2, [&](int i) { meet(i, i, i * (kMaxPeerInfoBytes + 1)); });
  EXPECT_TRUE(is_error(errors[0], rfRemoteError, "rank 1 failed before the ranks met"));
  EXPECT_TRUE(is_error(errors[1], rfInternalError, "the limit is 4096"));

  const rfAllGatherFn broken = [](void*, const void*, void*, size_t) { return 7; };
  EXPECT_TRUE(is_error(outcome_of([&] { Mesh::meet(broken, nullptr, 0, 1, on_loopback()); }),
                       rfSystemError, "returned 7"));
}

TEST(Interfaces, AreBlamedUnderTheNameThatTheUserSet) {
  EXPECT_TRUE(interface_trouble("nothing0").starts_with("config.interfaces=\"nothing0\""));
  ::setenv("NCCL_SOCKET_IFNAME", "nothing0\r", 1);
  EXPECT_TRUE(interface_trouble("nothing0\r").starts_with("NCCL_SOCKET_IFNAME=\"nothing0\""));
  ::unsetenv("NCCL_SOCKET_IFNAME");
  EXPECT_EQ(interface_trouble(" =lo\r"), "");
}

TEST(Interfaces, FollowTheFilter) {
  EXPECT_TRUE(allows_interface("", "eth0"));
  EXPECT_TRUE(allows_interface("ib,eth", "eth10"));
  EXPECT_FALSE(allows_interface("ib,,", "eth0"));
  EXPECT_FALSE(allows_interface("=eth1", "eth10"));
  EXPECT_TRUE(allows_interface("=eth0,eth1", "eth1"));
  EXPECT_FALSE(allows_interface("^docker,lo", "docker0"));
  EXPECT_TRUE(allows_interface("^=docker", "docker0"));
}

}  // namespace
}  // namespace rf::test
