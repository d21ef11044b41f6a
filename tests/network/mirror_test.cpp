// The link protocol without a network, so that packets can be reordered and forged.
#include <algorithm>
#include <random>

#include "bootstrap/meshes.hpp"
#include "network/ends.hpp"
#include "transport/network_mirror.hpp"

namespace rf::test {
namespace {

constexpr InboxLayout kTiny{.pair_queues = 1, .channels = 2, .slot_bytes = 512, .start = ~0ULL - 9};
constexpr auto kFirst = static_cast<uint32_t>(kTiny.start);

struct Side {
  End end{kTiny};
  Mirror mirror{kTiny, end.in(), end.out(), false};
  std::vector<Shipment> flying;

  Side() { mirror.set_part_bytes(200); }
  /// The clock stands still, so nothing depends on a timer.
  void collect() { mirror.collect({}, flying); }
  void take(const Shipment& shipment) {
    std::ranges::copy(shipment.payload, mirror.begin(shipment.packet, shipment.payload.size()));
    mirror.complete(shipment.packet, shipment.payload.size());
  }
  void deliver_to(Side& other) {
    collect();
    for (const Shipment& shipment : std::exchange(flying, {})) other.take(shipment);
  }
};

TEST(Mirror, CarriesEverythingWhateverTheOrderOfPackets) {
  std::mt19937 random(7);
  std::array<Side, 2> sides;
  std::array<uint64_t, 2> calls{};
  for (Side& side : sides) side.end.post(HeaderKind::Call, 0);
  std::array<bool, 2> done{};
  for (int turn = 0; !done[0] || !done[1]; ++turn) {
    ASSERT_LT(turn, 1'000'000) << "it is stuck";
    const size_t i = random() % 2;
    Side& side = sides.at(i);
    done.at(i) = side.end.exchange(300);
    if (const auto header = side.end.read(HeaderKind::Call)) {
      ASSERT_EQ(*header, calls.at(i));
      side.end.post(HeaderKind::Call, ++calls.at(i));
    }
    side.collect();
    if (side.flying.empty()) continue;
    std::swap(side.flying[random() % side.flying.size()], side.flying.back());
    sides.at(1 - i).take(side.flying.back());
    side.flying.pop_back();
  }
  EXPECT_GT(calls[0], 20);
  EXPECT_TRUE(sides[0].mirror.proven());
}

TEST(Mirror, SendsASmallCallAsOnePacket) {
  Side a;
  Side b;
  a.deliver_to(b);
  ASSERT_TRUE(b.end.send(1, Bytes(8)));
  b.deliver_to(a);
  ASSERT_TRUE(a.end.receive(1));
  a.collect();
  EXPECT_TRUE(a.flying.empty());
  a.end.post(HeaderKind::Call, 5);
  ASSERT_TRUE(a.end.send(1, Bytes(8)));
  a.collect();
  ASSERT_EQ(a.flying.size(), 1);
  EXPECT_EQ(a.flying[0].packet.drained, kFirst + 1);
  b.take(a.flying[0]);
  EXPECT_EQ(b.end.read(HeaderKind::Call), 5);
}

TEST(Mirror, SendsANoteWithTheFirstPartOfALongMessage) {
  constexpr InboxLayout kLarge{.pair_queues = 1, .slot_bytes = 1 << 20};
  End end(kLarge);
  Mirror mirror(kLarge, end.in(), end.out(), false);
  mirror.set_part_bytes(512 << 10);
  std::vector<Shipment> flying;
  mirror.collect({}, flying);
  flying.clear();
  end.post(HeaderKind::Call, 5);
  ASSERT_TRUE(end.send(0, Bytes(1 << 20)));
  mirror.collect({}, flying);
  ASSERT_EQ(flying.size(), 2);
  EXPECT_NE(flying[0].packet.header_kind, Packet::kNone);
}

TEST(Mirror, IsFlushedOnlyOnceThePeerHasEveryPacket) {
  Side a;
  Side b;
  ASSERT_TRUE(a.end.send(0, Bytes(500)));
  a.mirror.start_flush();
  a.collect();
  while (!a.flying.empty()) {
    EXPECT_FALSE(a.mirror.flushed());
    b.take(a.flying.back());
    a.flying.pop_back();
    b.deliver_to(a);
  }
  EXPECT_TRUE(a.mirror.flushed());
}

TEST(Mirror, RefusesWhatBreaksTheRules) {
  struct Case {
    Packet packet;
    size_t bytes;
    const char* words;
  };
  const std::vector<Case> cases{
      {{.queue = 3, .message = kFirst}, 0, "unknown queue"},
      {{.queue = 0, .message = kFirst, .length = 513}, 1, "longer than a slot"},
      {{.queue = 0, .message = kFirst + 4}, 0, "in use"},
      {{.queue = 0, .message = kFirst - 1}, 0, "in use"},
      {{.queue = 0, .message = kFirst, .offset = 510, .length = 512}, 3, "beyond the end"},
      {{.queue = 0, .message = kFirst, .offset = ~0U, .length = 512}, 2, "beyond the end"},
      {{.queue = Packet::kPattern, .length = 1 << 20}, 1, "test pattern"},
      {{}, 1, "no message"},
      {{.drained_queue = 3}, 0, "unknown queue"},
      {{.drained_queue = 0, .drained = kFirst + 1}, 0, "more messages than it was sent"},
      {{.header_kind = 3}, 0, "unknown kind"},
      {{.header_kind = 0}, 0, "out of turn"},
      {{.answers = 1}, 0, "nobody asked"},
  };
  for (const Case& bad : cases) {
    Side side;
    EXPECT_TRUE(is_error(outcome_of([&] { side.mirror.begin(bad.packet, bad.bytes); }),
                         rfRemoteError, bad.words));
  }
}

TEST(Mirror, RefusesADamagedTestPattern) {
  Side a;
  Side b;
  a.collect();
  const Bytes zeros(a.flying[3].payload.size());
  a.flying[3].payload = zeros;
  EXPECT_TRUE(is_error(outcome_of([&] { a.deliver_to(b); }), rfRemoteError, "damaged"));
  EXPECT_FALSE(b.mirror.proven());
}

TEST(Mirror, SendsNothingFromOutsideASlot) {
  Side side;
  ASSERT_TRUE(side.end.send(0, Bytes(513)));
  EXPECT_TRUE(is_error(outcome_of([&] { side.collect(); }), rfInternalError, "513 bytes"));
}

TEST(Mirror, PlacesForgedPacketsOnlyInFreeSlots) {
  std::mt19937 random(11);
  const auto near = [&](uint32_t value, uint32_t spread) {
    return static_cast<uint32_t>(random() % 16 == 0 ? random() : value + random() % spread);
  };
  size_t accepted = 0;
  for (int link = 0; link < 200; ++link) {
    Side side;
    std::array<uint32_t, 3> drained{kFirst, kFirst, kFirst};
    for (int i = 0; i < 200; ++i) {
      const Packet packet{.queue = near(0, 4),
                          .message = near(kFirst - 1, 12),
                          .offset = near(0, 2) * 256,
                          .length = near(0, 4) * 256};
      const size_t bytes = near(0, 3) * size_t{256};
      std::byte* place = nullptr;
      if (outcome_of([&] { place = side.mirror.begin(packet, bytes); }).code() != rfSuccess)
        continue;
      ++accepted;
      ASSERT_LT(packet.message - drained.at(packet.queue), kSlotsPerLink);
      const std::byte* slot = side.end.in() + kTiny.slot_at(packet.queue, packet.message);
      ASSERT_TRUE(place >= slot && place + bytes <= slot + kTiny.slot_bytes);
      side.mirror.complete(packet, bytes);
      while (side.end.receive(packet.queue)) ++drained.at(packet.queue);
      side.collect();
    }
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace rf::test
