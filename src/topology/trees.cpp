#include "topology/trees.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>

namespace rf {
namespace {

constexpr int kMostChildren = 3;
constexpr int kMostRootsTried = 8;

/// A tree as it grows.
struct Sapling {
  Tree parent;
  std::vector<int> depth;  ///< -1 for a seat that isn't in it yet
  std::vector<int> children;
  uint64_t penalty = 0;
};

class Grower {
 public:
  /// `busy` is each seat's number of children in the other tree.
  Grower(const LinkGraph& graph, std::span<const int> vertex_of, std::span<const int> ring,
         std::span<const int> busy)
      : graph_(graph), vertex_of_(vertex_of), ring_(ring), busy_(busy) {}

  [[nodiscard]] Sapling best() const {
    const int seats = static_cast<int>(ring_.size());
    Sapling best = along_ring(0);
    const auto consider = [&](Sapling tree) {
      if (rank(tree) < rank(best)) best = std::move(tree);
    };
    for (int cut = 1; cut < seats; ++cut) consider(along_ring(cut));
    const int roots = std::min(seats, kMostRootsTried);
    for (int i = 0; i < roots; ++i) {
      // Greedy growth finishes one socket before it starts the next, which leaves it lopsided.
      const Sapling grown = greedily(ring_[i * seats / roots]);
      for (const int root : ring_) {
        if (grown.parent[root] < 0 || grown.children[root] < kMostChildren)
          consider(held_by(grown, root));
      }
    }
    return best;
  }

 private:
  [[nodiscard]] const Link& link(int a, int b) const {
    return graph_.link(vertex_of_[a], vertex_of_[b]);
  }

  [[nodiscard]] Sapling plant(int root) const {
    const size_t seats = ring_.size();
    Sapling tree{Tree(seats, -1), std::vector(seats, -1), std::vector(seats, 0)};
    tree.depth[root] = 0;
    return tree;
  }

  void attach(Sapling& tree, int parent, int child) const {
    tree.parent[child] = parent;
    tree.depth[child] = tree.depth[parent] + 1;
    ++tree.children[parent];
    tree.penalty += link(parent, child).penalty;
  }

  /// The ring, opened before position `cut` and held up by its middle. Greedy growth can use up a
  /// seat's children and be left with a poor link; this cannot.
  [[nodiscard]] Sapling along_ring(int cut) const {
    const int seats = static_cast<int>(ring_.size());
    const auto seat = [&](int i) { return ring_[(cut + i) % seats]; };
    Sapling tree = plant(seat(seats / 2));
    for (int i = seats / 2; i > 0; --i) attach(tree, seat(i), seat(i - 1));
    for (int i = seats / 2; i + 1 < seats; ++i) attach(tree, seat(i), seat(i + 1));
    return tree;
  }

  /// Prim's algorithm on the penalties, with ties broken towards a shallow binary tree.
  [[nodiscard]] Sapling greedily(int root) const {
    using Choice = std::tuple<uint64_t, bool, int, int, size_t, int, int>;
    Sapling tree = plant(root);
    for (size_t grown = 1; grown < ring_.size(); ++grown) {
      Choice best{UINT64_MAX, false, 0, 0, 0, 0, 0};
      for (const int parent : ring_) {
        if (tree.depth[parent] < 0 || tree.children[parent] == kMostChildren) continue;
        for (const int child : ring_) {
          if (tree.depth[child] >= 0) continue;
          const Link& between = link(parent, child);
          if (between.penalty > std::get<0>(best)) continue;
          best =
              std::min(best, Choice{between.penalty, tree.children[parent] >= 2, tree.depth[parent],
                                    busy_[child], between.route.size(), parent, child});
        }
      }
      attach(tree, std::get<5>(best), std::get<6>(best));
    }
    return tree;
  }

  /// The same links with another root.
  [[nodiscard]] Sapling held_by(const Sapling& grown, int root) const {
    Sapling tree = plant(root);
    std::vector<int> queue{root};
    for (size_t i = 0; i < queue.size(); ++i) {
      const int at = queue[i];
      for (const int seat : ring_) {
        if (tree.depth[seat] >= 0 || (grown.parent[seat] != at && grown.parent[at] != seat))
          continue;
        attach(tree, at, seat);
        queue.push_back(seat);
      }
    }
    return tree;
  }

  /// Less is better: the penalty, then the depth, then how unevenly both trees load the seats.
  [[nodiscard]] std::tuple<uint64_t, int, int> rank(const Sapling& tree) const {
    int unevenness = 0;
    for (const int seat : ring_) {
      const int load = tree.children[seat] + busy_[seat];
      unevenness += load * load;
    }
    return {tree.penalty, std::ranges::max(tree.depth), unevenness};
  }

  const LinkGraph& graph_;
  std::span<const int> vertex_of_;
  std::span<const int> ring_;
  std::span<const int> busy_;
};

}  // namespace

std::vector<Tree> find_trees(const LinkGraph& graph, std::span<const int> vertex_of,
                             std::span<const int> ring) {
  const std::vector<int> idle(ring.size());
  const Sapling first = Grower(graph, vertex_of, ring, idle).best();
  const Sapling second = Grower(graph, vertex_of, ring, first.children).best();
  return {first.parent, second.parent};
}

}  // namespace rf
