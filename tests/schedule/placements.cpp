#include "schedule/placements.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/text.hpp"

namespace rf::test {
namespace {

std::vector<int> count_to(int size) {
  std::vector<int> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<int> shuffled(int size, std::mt19937& random) {
  std::vector<int> numbers = count_to(size);
  std::ranges::shuffle(numbers, random);
  return numbers;
}

std::vector<int> random_tree(int size, std::mt19937& random) {
  const std::vector<int> order = shuffled(size, random);
  std::vector<int> parents(size, -1);
  std::vector<int> free_places(3, order.front());
  for (int i = 1; i < size; ++i) {
    std::swap(free_places[random() % free_places.size()], free_places.back());
    parents[order[i]] = free_places.back();
    free_places.pop_back();
    free_places.insert(free_places.end(), 3, order[i]);
  }
  return parents;
}

NodeLinks wire(int size, Wiring wiring, std::mt19937& random) {
  NodeLinks links{.rings = {count_to(size)},
                  .trees = {},
                  .fully_linked = wiring == Wiring::Full,
                  .latency_us = 2,
                  .link_gbps = 50,
                  .rank_gbps = 100};
  if (wiring != Wiring::Full) links.rings = {shuffled(size, random), shuffled(size, random)};
  if (wiring == Wiring::Trees) links.trees = {random_tree(size, random), random_tree(size, random)};
  return links;
}

void add_forms(const Placement& placement, Shape shape, std::vector<Shape>& shapes) {
  for (shape.variant = 0; shape.variant < variant_count(placement, shape); ++shape.variant) {
    shapes.push_back(shape);
  }
  shape.variant = 0;
  if (shape.algorithm != rfAlgoDirect || placement.nodes.size() > 1) return;
  for (const Reach reach : {Reach::Push, Reach::Pull}) {
    shapes.push_back(shape);
    shapes.back().reach = reach;
  }
  shape.eager = true;
  const Collective collective = shape.collective;
  if (collective == Collective::AllReduce || (has_root(collective) && has_algorithms(collective))) {
    shapes.push_back(shape);
  }
}

}  // namespace

Placement place(const std::vector<int>& sizes, Wiring wiring, bool scattered) {
  Placement placement;
  placement.ranks = std::reduce(sizes.begin(), sizes.end());
  std::mt19937 random(placement.ranks);
  const std::vector<int> ranks =
      scattered ? shuffled(placement.ranks, random) : count_to(placement.ranks);
  auto next = ranks.begin();
  for (const int size : sizes) {
    const Wiring own =
        wiring == Wiring::Varied ? static_cast<Wiring>(placement.nodes.size() % 3) : wiring;
    placement.nodes.push_back({{next, next + size}, wire(size, own, random)});
    std::ranges::sort(placement.nodes.back().ranks);
    next += size;
  }
  std::ranges::sort(placement.nodes, {}, [](const auto& node) { return node.ranks.front(); });
  return placement;
}

std::vector<Shape> all_shapes(const Placement& placement) {
  const int ranks = placement.ranks;
  const std::vector<int> roots =
      ranks <= 9 ? count_to(ranks) : std::vector{0, ranks / 3, ranks - 1};
  std::vector<Shape> shapes;
  for (int index = 0; index <= static_cast<int>(Collective::Recv); ++index) {
    const auto collective = static_cast<Collective>(index);
    if (!has_schedule(placement, collective)) continue;
    for (const rfAlgorithm_t algorithm : {rfAlgoRing, rfAlgoTree, rfAlgoDirect}) {
      if (algorithm != rfAlgoDirect && !has_algorithms(collective)) continue;
      for (const int root : has_root(collective) ? roots : std::vector{0}) {
        add_forms(placement, {.collective = collective, .algorithm = algorithm, .root = root},
                  shapes);
      }
    }
  }
  return shapes;
}

std::string describe(const Placement& placement, const Shape& shape) {
  const char* reach = shape.reach == Reach::Push ? " by Push" : " by Pull";
  return text("{}{} {}{}, root {}, variant {}, on {} ranks in {} nodes",
              shape.eager ? "eager " : "", name(shape.algorithm), name(shape.collective),
              shape.reach == Reach::Staged ? "" : reach, shape.root, shape.variant, placement.ranks,
              placement.nodes.size());
}

}  // namespace rf::test
