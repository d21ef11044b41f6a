// The mesh over TCP, and seeded fuzzing of all that parses a peer's bytes.
#include <sys/socket.h>

#include <array>
#include <random>
#include <thread>

#include "bootstrap/gathering.hpp"
#include "bootstrap/hosts.hpp"
#include "bootstrap/meshes.hpp"
#include "bootstrap/socket.hpp"

namespace rf::test {
namespace {

using Random = std::mt19937;

Parcel setup_parcel(Bytes body) { return Parcel(static_cast<Kind>(Topic::Setup), std::move(body)); }

Descriptor dial_listener(const Endpoint& listener, bool local, int from) {
  Dialler dialler(listener, local, from, kMaxSilence);
  Descriptor socket;
  eventually([&] { return (socket = dialler.advance()) || dialler.failed(); });
  return socket;
}

Bytes mutated(Bytes bytes, Random& random) {
  for (auto edits = random() % 4; edits > 0 && !bytes.empty(); --edits) {
    std::byte& victim = bytes[random() % bytes.size()];
    const auto choice = random() % 6;
    if (choice < 2) victim ^= static_cast<std::byte>(1 << random() % 8);
    if (choice == 2) victim = std::byte{0xff};
    if (choice == 3) victim = std::byte{0};
    if (choice == 4) bytes.resize(random() % bytes.size());
    if (choice == 5) bytes.resize(bytes.size() + random() % 40, static_cast<std::byte>(random()));
  }
  return bytes;
}

Bytes framed(Kind kind, Bytes body) {
  const Bytes header =
      Writer().put(Channel::Header{static_cast<uint32_t>(body.size()), kind}).take();
  body.insert(body.begin(), header.begin(), header.end());
  return body;
}

void write_all(const Descriptor& socket, const Bytes& bytes) {
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool succeeds_or_blames_a_peer(const Error& error) {
  const rfResult_t code = error.code();
  return code == rfSuccess || code == rfRemoteError || code == rfMismatch || code == rfTimeout;
}

TEST(Tcp, DeliversLastWordsWhenBothSidesDialAtOnce) {
  for (int repeat = 0; repeat < 20; ++repeat) {
    Hosts hosts(2);
    std::array boards{hosts.start(0), hosts.start(1)};
    all_succeed(2, [&](int rank) {
      for (size_t i = 0; i < 5; ++i) boards[rank]->send(1 - rank, setup_parcel(Bytes(i * 9000)));
      for (size_t i = 0; i < 5; ++i) {
        ASSERT_EQ(boards[rank]->receive(1 - rank, Topic::Setup, ample()).body.size(), i * 9000);
      }
    });
    boards[0]->send(1, setup_parcel(bytes_of("last")));
    boards[0].reset();
    EXPECT_EQ(text_of(boards[1]->receive(0, Topic::Setup, ample()).body), "last");
    EXPECT_TRUE(is_error(outcome_of([&] { boards[1]->receive(0, Topic::Setup, ample()); }),
                         rfRemoteError, "rank 0 destroyed its communicator"));
  }
}

TEST(Tcp, PassesOverASilentAddressAndAnotherJobs) {
  Hosts hosts(2);
  const Listener silent("=lo");
  Hosts other_job(2);
  const auto other_rank = other_job.start(1);
  auto& addresses = hosts.roster[1].endpoint.addresses;
  addresses[2] = addresses[0];
  addresses[0] = silent.endpoint().addresses[0];
  addresses[1] = other_job.roster[1].endpoint.addresses[0];
  const std::array boards{hosts.start(0), hosts.start(1)};
  boards[0]->send(1, setup_parcel(bytes_of("found")));
  std::optional<Address> route;
  ASSERT_TRUE(eventually([&] { return (route = boards[0]->route(1)).has_value(); }));
  EXPECT_EQ(route->ip, addresses[2].ip);
  EXPECT_EQ(text_of(boards[1]->receive(0, Topic::Setup, ample()).body), "found");
  EXPECT_FALSE(other_rank->loss(0));
}

TEST(Tcp, KeepsAPeerThatReadsNothingWhileItsHostAnswers) {
  // To the kernel, this is a stopped process: the receive window closes and stays closed.
  Hosts hosts(2);
  const auto board = hosts.start(0);
  board->set_timeout(1);
  Channel stopped(dial_listener(hosts.roster[0].endpoint, false, 1), false, kMaxFrameBytes);
  stopped.send(Parcel(Kind::Hello));
  ASSERT_TRUE(eventually([&] { return board->route(1).has_value(); }));
  for (int i = 0; i < 16; ++i) board->send(1, setup_parcel(Bytes(kMaxMessageBytes)));
  std::this_thread::sleep_for(std::chrono::seconds(4));
  EXPECT_FALSE(board->loss(1));
  int received = 0;
  EXPECT_TRUE(eventually([&] { return (received += stopped.receive() ? 1 : 0) == 16; }));
}

TEST(Tcp, DropsAPeerThatAnnouncesAHugeMessage) {
  Hosts hosts(2);
  const auto board = hosts.start(0);
  const Descriptor socket = dial_listener(hosts.roster[0].endpoint, false, 1);
  write_all(socket, framed(Kind::Hello, {}));
  write_all(socket, Writer().put(Channel::Header{.bytes = UINT32_MAX}).take());
  ASSERT_TRUE(eventually([&] { return board->loss(1).has_value(); }));
  EXPECT_TRUE(board->loss(1)->cause.starts_with("sent a message of 4294967295 bytes"));
}

TEST(Fuzz, AnyChangeToAUniqueIdIsRefused) {
  Random random(1);
  const rfUniqueId id = write_unique_id(Listener("=lo").endpoint());
  for (int i = 0; i < 2000; ++i) {
    rfUniqueId changed = id;
    changed.internal[random() % RF_UNIQUE_ID_BYTES] ^= static_cast<char>(1 + random() % 255);
    ASSERT_EQ(outcome_of([&] { read_unique_id(changed); }).code(), rfInvalidArgument);
  }
}

TEST(Fuzz, ARosterIsRefusedOrReadExactly) {
  Random random(2);
  Writer writer;
  for (const size_t info_bytes : {0, 5, 30}) write_member(writer, {{}, 7, Bytes(info_bytes)});
  const Bytes valid = writer.take();
  int refused = 0;
  for (int i = 0; i < 10000; ++i) {
    const Bytes input = mutated(valid, random);
    const Error error = outcome_of([&] {
      Writer again;
      for (const Member& member : read_roster(input, 3)) write_member(again, member);
      EXPECT_TRUE(again.take() == input);
    });
    ASSERT_TRUE(error.code() == rfSuccess || error.code() == rfRemoteError) << error.what();
    refused += error.code() == rfRemoteError ? 1 : 0;
  }
  EXPECT_GT(refused, 1000);
  EXPECT_LT(refused, 9000);
}

TEST(Fuzz, ARendezvousEndsWhateverARankSends) {
  Random random(3);
  Writer entry;
  write_member(entry.put(Claim{.rank = 1, .ranks = 2}), {{}, 7, Bytes(3)});
  const Bytes valid = entry.take();
  Writer reason;
  write_error(reason, {rfAborted, "reason"});
  const Bytes leave = reason.take();
  // A failed meeting lingers for latecomers, so they run side by side.
  std::vector<Bytes> streams;
  for (int i = 0; i < 100; ++i) {
    Bytes stream = i % 2 == 0 ? framed(Kind::Join, mutated(valid, random))
                              : mutated(framed(Kind::Join, valid), random);
    const Bytes next = framed(i % 3 == 0 ? Kind::Leave : Kind::Expired, mutated(leave, random));
    if (i % 4 == 0) stream.insert(stream.end(), next.begin(), next.end());
    streams.push_back(stream);
  }
  const auto errors = on_threads(100, [&](int i) {
    const rfUniqueId id = make_unique_id("=lo");
    const Descriptor socket = dial_listener(read_unique_id(id), true, 1);
    write_all(socket, streams[i]);
    join(id, 0, 2, Deadline(0.2));
  });
  for (const Error& error : errors) EXPECT_TRUE(succeeds_or_blames_a_peer(error)) << error.what();
}

TEST(Fuzz, ARankServesItsOtherPeersWhateverOneSends) {
  using Step = Gathering::Step;
  Random random(4);
  for (int i = 0; i < 300; ++i) {
    Hosts hosts(3);
    const auto board = hosts.start(0);
    const auto good = hosts.start(2);
    {
      const Descriptor socket = dial_listener(hosts.roster[0].endpoint, true, 1);
      for (int frame = 0; frame < 4; ++frame) {
        Writer body;
        body.put(Gathering::Key{}).put(static_cast<Step>(random() % 5)).put_list(Bytes(12));
        const auto kind = random() % 4 == 0 ? static_cast<Kind>(random() % 32) : Kind::Gather;
        const Bytes bytes = framed(kind, mutated(body.take(), random));
        write_all(socket, frame == 3 ? mutated(bytes, random) : bytes);
      }
    }
    const std::array members{i % 2, 1 - i % 2};
    const Deadline deadline = ample();
    const Error error = outcome_of([&] { Gathering(*board, members, {}, deadline).run({}); });
    ASSERT_TRUE(succeeds_or_blames_a_peer(error)) << error.what();
    good->send(0, setup_parcel(bytes_of("fine")));
    ASSERT_EQ(text_of(board->receive(2, Topic::Setup, ample()).body), "fine");
  }
}

}  // namespace
}  // namespace rf::test
