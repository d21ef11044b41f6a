#include "suite.hpp"

#include <algorithm>
#include <bit>
#include <random>

namespace rf::bench {
namespace {

using enum Operation;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = kKiB * kKiB;
constexpr size_t kPack = 16;
constexpr std::array kCollectives{AllReduce, Reduce,   ReduceScatter, Broadcast,
                                  AllGather, AlltoAll, SendRecv};

struct Band {
  size_t least;
  size_t most;
};
constexpr std::array kBands{Band{256, 64 * kKiB}, Band{64 * kKiB, 8 * kMiB},
                            Band{8 * kMiB, 128 * kMiB}};

class Drawer {
 public:
  Drawer(uint64_t seed, int ranks, size_t largest)
      : random_(seed), ranks_(ranks), largest_(largest) {}

  void unaligned() {
    for (const Operation operation : kCollectives) {
      for (const Band& band : kBands) {
        add({.operation = operation, .kind = "unaligned"}, band).skew = random_() | 1;
      }
    }
  }

  void odd_counts() {
    for (const Operation operation : kCollectives) {
      for (const Band& band : kBands) {
        Shape& shape = add({.operation = operation, .kind = "odd counts"}, band);
        shape.count -= 1 + 2 * below(kPack / size_of(shape.what.type) / 2);
      }
    }
  }

  void operators() {
    struct Reduction {
      std::vector<rfDataType_t> types;
      std::vector<Op> ops;
    };
    const std::vector training{rfFloat32, rfBfloat16, rfFloat16};
    const std::array reductions{Reduction{training, {Op::PreMulSum}},
                                Reduction{training, {Op::Max, Op::Min}},
                                Reduction{training, {Op::Avg, Op::Prod}},
                                Reduction{{rfFloat8e4m3, rfFloat8e5m2}, {Op::Sum}},
                                Reduction{{rfInt8, rfUint8}, {Op::Sum, Op::Max}},
                                Reduction{{rfInt32, rfInt64, rfFloat64}, {Op::Sum, Op::Min}}};
    for (const auto& [types, ops] : reductions) {
      for (const Band& band : kBands) {
        const Case what{.operation = pick(std::array{AllReduce, AllReduce, ReduceScatter, Reduce}),
                        .type = pick(types),
                        .op = pick(ops),
                        .kind = "operators"};
        const size_t bytes = size_in(band);
        shapes.push_back(sized(placed(what), bytes));
      }
    }
  }

  void groups() {
    struct Length {
      Band calls;
      Band bytes;
    };
    for (const Operation operation : {AllReduce, Reduce, ReduceScatter, Broadcast, AllGather}) {
      for (const auto& [calls, bytes] :
           {Length{{64, 256}, {kKiB, 32 * kKiB}}, Length{{8, 64}, {256 * kKiB, 2 * kMiB}}}) {
        add_group(operation, between(calls), size_in(bytes));
      }
    }
  }

  void sends() {
    for (const Operation operation : {SendRecv, AlltoAll}) {
      for (const Band& band : {Band{256, 16 * kKiB}, Band{16 * kKiB, 512 * kKiB},
                               Band{512 * kKiB, 16 * kMiB}, Band{16 * kMiB, 128 * kMiB}}) {
        add({.operation = operation, .as_sends = true, .kind = "sends"}, band);
      }
    }
  }

  std::vector<Shape> shapes;

 private:
  // The standard fixes the engine's numbers, but not those of its distributions.
  size_t below(size_t end) { return random_() % end; }
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[below(list.size())];
  }
  /// Each doubling is as likely as any other. Both ends are powers of two.
  size_t between(const Band& band) {
    const size_t low = band.least << below(std::countr_zero(band.most / band.least));
    return low + below(low);
  }
  size_t size_in(const Band& band) {
    size_t size = between(band);
    while (size > largest_) size /= 2;
    return size;
  }

  Case placed(Case what) {
    what.root = what.has_root() ? static_cast<int>(below(ranks_)) : 0;
    what.in_place = what.can_be_in_place() && below(3) == 0;
    return what;
  }

  /// Each rank's part is a whole number of Packs.
  [[nodiscard]] Shape sized(const Case& what, size_t bytes) const {
    Shape shape{what, ranks_};
    const size_t parts = std::max(shape.send_parts(), shape.recv_parts());
    shape.count = std::max<size_t>(bytes / parts / kPack, 1) * kPack / size_of(what.type);
    return shape;
  }

  Shape& add(Case what, const Band& band) {
    what.type = what.reduces() ? pick(std::array{rfFloat32, rfBfloat16})
                               : pick(std::array{rfFloat32, rfBfloat16, rfUint8});
    what = placed(what);
    return shapes.emplace_back(sized(what, size_in(band)));
  }

  /// In every other group the calls differ in size, and their roots go round the ranks.
  void add_group(Operation operation, size_t calls, size_t bytes) {
    Shape& group = add({.operation = operation, .kind = "groups"}, kBands[0]);
    const bool uneven = below(2) == 0;
    bytes = std::min(bytes, largest_ / 4);
    Case what = group.what;
    for (size_t offset = 0; group.members.size() < calls;) {
      Shape member = sized(what, uneven ? bytes / 2 + below(bytes) : bytes);
      member.offset = offset;
      offset = member.stride();
      if (offset > largest_ && !group.members.empty()) break;
      group.members.push_back(member);
      if (uneven && what.has_root()) what.root = (what.root + 1) % ranks_;
    }
    group.count = group.members[0].count;
  }

  std::mt19937_64 random_;
  int ranks_;
  size_t largest_;
};

}  // namespace

std::vector<Shape> draw_suite(uint64_t seed, int ranks, size_t largest) {
  Drawer drawer(seed, ranks, largest);
  drawer.unaligned();
  drawer.odd_counts();
  drawer.operators();
  drawer.groups();
  drawer.sends();
  return std::move(drawer.shapes);
}

}  // namespace rf::bench
