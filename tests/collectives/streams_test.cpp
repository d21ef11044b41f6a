// Streams and graphs, which only GPU ranks have.
#include "collectives/setups.hpp"
#include "platform/gpu.hpp"

namespace rf::test {
namespace {

RF_SUITE(Streams, usual_setups(on_gpus));
RF_SUITE(StreamsApart,
         usual_setups([](const Setup& setup) { return on_gpus(setup) && has_own_threads(setup); }));

bool shares_a_gpu_in_its_process(const Rank& rank) {
  return rank.setup.launch != Launch::Processes && gpu::device_count() < rank.size;
}

/// Graphs that wait for each other need a hardware queue each, so ranks that share a GPU in a
/// process must be in one graph, which takes one thread.
bool can_replay(Team team) {
  return !shares_a_gpu_in_its_process(team[0]) || team[0].setup.launch == Launch::Group;
}
constexpr const char* kCannotReplay = "threads that share a GPU cannot be captured in one graph";

/// A graph for each GPU of a team, on the stream of that GPU's first rank.
class Graphs {
 public:
  Graphs(Team team, Batch& batch, size_t group_size)
      : team_(team), gpus_(std::min<size_t>(team.size(), gpu::device_count())) {
    for (const Rank& lead : team.first(gpus_)) gpu::begin_capture(lead.stream());
    join(0, false);
    batch.issue_all([=] { return group_size; });
    join(0, true);
    for (const Rank& lead : team.first(gpus_)) graphs_.push_back(gpu::end_capture(lead.stream()));
  }

  void replay(int stream) const {
    join(stream, true);
    for (size_t i = 0; i < gpus_; ++i) gpu::replay(graphs_[i], team_[i].stream(stream));
    join(stream, false);
  }

 private:
  /// Makes each GPU's first rank wait for its others, or them for it.
  void join(int stream, bool lead_waits) const {
    for (size_t i = gpus_; i < team_.size(); ++i) {
      const gpu::DeviceScope scope(team_[i].device);
      const gpu::Event event = gpu::make_event();
      gpu::record(event, team_[lead_waits ? i : i % gpus_].stream(stream));
      gpu::wait(team_[lead_waits ? i % gpus_ : i].stream(stream), event);
    }
  }

  Team team_;
  size_t gpus_;
  std::vector<gpu::Graph> graphs_;
};

// Each call sums the result of the one before it, and the first is by far the longest.
TEST_P(Streams, CallsFromDifferentStreamsStayInOrder) {
  run([](Team team) {
    Comm comm(team);
    const size_t most = by_effort(1'000, 1'000'000, 1'000'000, 4'000'000);
    const std::vector<uint32_t> ones(most, 1);
    for (const Rank& rank : team) rank.copy(rank.arena(), ones.data(), most * 4);
    uint32_t wanted = 1;
    for (int call = 0; call < 9; ++call, wanted *= comm.size()) {
      const size_t count = call % 4 == 0 ? most : 1;
      ASSERT_EQ(rfGroupStart(), rfSuccess);
      for (const Member& me : comm.members()) {
        std::byte* const tail = me.rank->arena() + (most - count) * 4;
        void* const stream = me.rank->stream((call + me.id) % kStreams);
        require(rfAllReduce(tail, tail, count, rfUint32, rfSum, me.handle, stream), "rfAllReduce");
      }
      require(rfGroupEnd(), "rfGroupEnd");
    }
    for (const Member& me : comm.members()) {
      require(outcome(*me.rank, me.handle, rfSuccess), "the calls", me.handle);
      uint32_t got = 0;
      me.rank->copy(&got, me.rank->arena() + (most - 1) * 4, 4);
      EXPECT_EQ(got, wanted);
    }
  });
}

TEST_P(Streams, RandomCallsOnRandomStreamsAreRight) {
  run([](Team team) {
    Comm comm(team);
    std::vector<Call> calls = Cases(comm.size(), 1).many(150, usual_most_bytes());
    Random own(team[0].id);
    for (Call& call : calls) call.stream = own.below(kStreams);
    play(comm, calls);
  });
}

TEST_P(Streams, GraphsReplayBetweenPlainCalls) {
  run([](Team team) {
    if (!can_replay(team)) GTEST_SKIP() << kCannotReplay;
    Comm comm(team);
    Cases cases(comm.size(), 2);
    for (const size_t group_size : {1, 4}) {
      // An odd number, so that each replay starts on the other half of what is used in turn.
      std::vector<Call> calls = sampler(comm.size(), by_effort(1'000, 30'000, 300'000, 300'000));
      for (const Call& call : cases.many(10, 5'000)) calls.push_back(call);
      Batch captured(comm, calls);
      const Graphs graphs(team, captured, group_size);
      for (int round = 0; round < 6; ++round) {
        Batch plain(comm, cases.many(2 + round, 20'000), kArenaBytes / 2);
        captured.load();
        plain.issue(0);
        graphs.replay(round % 2);
        for (size_t call = 1; call < plain.size(); ++call) plain.issue(call);
        captured.verify();
        plain.verify();
      }
      meet(team);
    }
  });
}

TEST_P(Streams, AGraphReplaysManyTimesWithoutAWait) {
  run([](Team team) {
    if (!can_replay(team)) GTEST_SKIP() << kCannotReplay;
    Comm comm(team);
    const std::vector<Call> calls{
        {.count = 5}, {.kind = Kind::Shift, .count = 900}, {.count = 9'000}};
    Batch batch(comm, calls);
    const Graphs graphs(team, batch, 1);
    for (int replay = 0; replay < 25; ++replay) graphs.replay(0);
    batch.verify();
    meet(team);
  });
}

TEST_P(Streams, DestroyReturnsWhileAGraphStillExists) {
  run([](Team team) {
    if (!can_replay(team)) GTEST_SKIP() << kCannotReplay;
    std::optional<Graphs> graphs;
    {
      Comm comm(team);
      Batch batch(comm, sampler(comm.size()));
      graphs.emplace(team, batch, 1).replay(0);
      batch.verify();
    }
    Comm next(team);
    play(next, sampler(next.size()));
    meet(team);
  });
}

// Only the communicator orders the graph's two branches.
TEST_P(StreamsApart, CapturedCallsStayInOrderWhenAnotherCaptureComesBetween) {
  run([](Rank& me) {
    if (shares_a_gpu_in_its_process(me)) GTEST_SKIP() << kCannotReplay;
    const Comm comm(me);
    auto* const cells = reinterpret_cast<uint32_t*>(me.arena());
    const std::array<uint32_t, 4> first{1, 0, 0, 0};
    me.copy(cells, first.data(), sizeof first);
    const auto sum = [&](int from, void* stream) {
      require(rfAllReduce(cells + from, cells + from + 1, 1, rfUint32, rfSum, comm.get(), stream),
              "rfAllReduce");
    };
    const gpu::Event event = gpu::make_event();
    void* const trunk = me.stream(0);
    void* const branch = me.stream(1);
    void* const other = me.stream(2);
    gpu::begin_capture(trunk);
    gpu::begin_capture(other);
    gpu::record(event, trunk);
    gpu::wait(branch, event);
    gpu::copy(me.image(Memory::Plain), me.arena(), kArenaBytes, trunk);  // a delay
    sum(0, trunk);
    sum(2, other);
    sum(1, branch);
    gpu::record(event, branch);
    gpu::wait(trunk, event);
    const std::array graphs{gpu::end_capture(trunk), gpu::end_capture(other)};

    gpu::replay(graphs[0], trunk);
    gpu::replay(graphs[1], other);
    require(outcome(me, comm.get(), rfSuccess), "the graphs", comm.get());
    uint32_t got = 0;
    me.copy(&got, cells + 3, sizeof got);
    EXPECT_EQ(got, me.size * me.size * me.size);
    me.meet();
  });
}

TEST_P(StreamsApart, ACallReturnsBeforeItsPeersHaveCalled) {
  run([](Rank& me) {
    if (shares_a_gpu_in_its_process(me)) {
      GTEST_SKIP() << "threads that share a GPU meet on the host, to launch one kernel";
    }
    Comm comm(me);
    Batch batch(comm, sampler(me.size));
    me.meet();
    if (me.id == 0) {
      batch.issue_all();
      EXPECT_TRUE(me.size == 1 || !gpu::is_idle(me.stream()));
    }
    me.meet();
    if (me.id != 0) batch.issue_all();
    batch.verify();
  });
}

}  // namespace
}  // namespace rf::test
