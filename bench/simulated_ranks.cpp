#include "simulated_ranks.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <set>

#include "bootstrap/gathering.hpp"
#include "bootstrap/socket.hpp"

namespace rf::micro {
namespace {

constexpr size_t kAnySize = UINT32_MAX;

Channel dial(const Endpoint& target, int rank) {
  Dialler dialler(target, true, rank, kMaxSilence);
  for (;;) {
    if (Descriptor socket = dialler.advance()) return {std::move(socket), true, kAnySize};
    if (dialler.failed()) fail(rfSystemError, "rank {} cannot connect: {}", rank, dialler.report());
    Poller poller;
    dialler.watch(poller);
    poller.wait();
  }
}

class Simulation {
 public:
  explicit Simulation(int ranks) : ranks_(ranks) {}

  void join(const rfUniqueId& id, const Bytes& info) {
    std::deque<Channel> channels;
    for (int rank = 1; rank < ranks_; ++rank) {
      Writer entry;
      write_member(entry.put(Claim{.rank = rank, .ranks = ranks_}),
                   {listener_.endpoint(), this_process(), info});
      channels.emplace_back(dial(read_unique_id(id), rank)).send(Parcel(Kind::Join, entry.take()));
    }
    for (; !channels.empty(); channels.pop_front()) {
      const Frame outcome = await(channels.front());
      Reader reader(outcome.body);
      if (outcome.kind == Kind::Verdict) throw read_error(reader);
      first_ = read_member(reader).endpoint;
      bytes_ += sizeof(Channel::Header) + outcome.body.size();
    }
  }

  void offer(int node_ranks, const Bytes& value) {
    std::vector<int> everyone(ranks_);
    std::iota(everyone.begin(), everyone.end(), 0);
    const uint64_t list = hash_bytes(std::as_bytes(std::span(everyone)));
    for (int rank = 1; rank < ranks_; ++rank) {
      Writer body;
      body.put(Gathering::Key{list, 0}).put(Gathering::Step::Value);
      body.put_list(rank % node_ranks == 0 ? value : Bytes());
      channels_.emplace_back(dial(first_, rank)).send(Parcel(Kind::Gather, body.take()));
    }
  }

  [[noreturn]] void serve() {
    for (;;) {
      Poller poller;
      listener_.watch(poller);
      for (const Channel& channel : channels_) channel.watch(poller);
      poller.wait();
      for (Listener::Guest& guest : listener_.admit(&poller)) {
        channels_.emplace_back(std::move(guest.socket), true, kAnySize);
      }
      for (Channel& channel : channels_) {
        if (!poller.ready(channel.socket().get())) continue;
        while (const std::optional<Frame> frame = channel.receive()) hear(*frame);
      }
    }
  }

 private:
  static Frame await(Channel& channel) {
    for (;;) {
      if (std::optional<Frame> frame = channel.receive()) return std::move(*frame);
      if (!channel.ended().empty()) fail(rfRemoteError, "the rendezvous {}", channel.ended());
      Poller poller;
      channel.watch(poller);
      poller.wait();
    }
  }

  void hear(const Frame& frame) {
    if (frame.kind != Kind::Gather) {
      if (++finished_ != ranks_ - 1) return;
      channels_.front().send(Parcel(frame.kind, Writer().put(bytes_).take()));
      return;
    }
    bytes_ += sizeof(Channel::Header) + frame.body.size();
    // What one of them has, all have.
    const auto key = Reader(frame.body).get<Gathering::Key>();
    if (!answered_.insert(key.list).second) return;
    const Bytes received = Writer().put(key).put(Gathering::Step::Received).take();
    for (int rank = 1; rank < ranks_; ++rank) {
      channels_[rank - 1].send(Parcel(Kind::Gather, received));
    }
  }

  int ranks_;
  Listener listener_{"=lo"};  ///< for all of them
  Endpoint first_;
  std::deque<Channel> channels_;  ///< those that they dialled, by rank, then those that it did
  std::set<uint64_t> answered_;
  int finished_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

SimulatedRanks::SimulatedRanks(int ranks, const Bytes& info, int node_ranks, const Bytes& value) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) fail_errno("pipe");
  const Fd reading(ends[0]);
  pipe_ = Fd(ends[1]);
  child_ = ::fork();
  if (child_ < 0) fail_errno("fork");
  if (child_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    rfUniqueId id;
    if (::read(reading.get(), &id, sizeof id) != sizeof id) fail_errno("reading the unique id");
    Simulation simulation(ranks);
    simulation.join(id, info);
    simulation.offer(node_ranks, value);
    simulation.serve();
  } catch (...) {
    std::fprintf(stderr, "the simulated ranks failed: %s\n", current_error().what());
  }
  std::_Exit(1);
}

SimulatedRanks::~SimulatedRanks() {
  ::kill(child_, SIGKILL);
  ::waitpid(child_, nullptr, 0);
}

void SimulatedRanks::start(const rfUniqueId& id) const {
  if (::write(pipe_.get(), &id, sizeof id) != sizeof id) fail_errno("passing on the unique id");
}

uint64_t SimulatedRanks::finish(Mesh& first, const Deadline& deadline) const {
  // Messages to a peer keep their order, so these come last.
  for (int rank = 1; rank < first.ranks(); ++rank) first.send(rank, Topic::Setup, {});
  return Reader(first.receive(1, Topic::Setup, deadline).body).get<uint64_t>();
}

}  // namespace rf::micro
