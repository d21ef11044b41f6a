#include "schedule/spanning_tree.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "schedule/algorithms.hpp"

namespace rf {
namespace {

// Vertices are numbered in order from 1, so a vertex's height is its count of trailing zeros and
// the odd ones are leaves. Half 1 is the same tree moved on by one place, which makes them inner.
int binary_parent(int vertex, int size, int half) {
  const auto count = static_cast<unsigned>(size);
  auto number = static_cast<unsigned>(wrap(vertex - half, size)) + 1;
  if (number == std::bit_floor(count)) return -1;
  for (;;) {
    const unsigned lowest_bit = 1U << std::countr_zero(number);
    number = (number - lowest_bit) | (lowest_bit << 1U);
    if (number <= count) return wrap(static_cast<int>(number) - 1 + half, size);
  }
}

}  // namespace

SpanningTree::SpanningTree(std::vector<int> parents)
    : parents_(std::move(parents)),
      first_child_(parents_.size(), -1),
      next_sibling_(parents_.size(), -1) {
  for (int vertex = 0; std::cmp_less(vertex, parents_.size()); ++vertex) {
    if (parents_[vertex] < 0) {
      top_ = vertex;
    } else {
      next_sibling_[vertex] = std::exchange(first_child_[parents_[vertex]], vertex);
    }
  }
}

SpanningTree SpanningTree::binary(int size, int half) {
  std::vector<int> parents(size);
  for (int vertex = 0; vertex < size; ++vertex) parents[vertex] = binary_parent(vertex, size, half);
  return SpanningTree(std::move(parents));
}

SpanningTree SpanningTree::binary(const std::vector<int>& order, int half) {
  const int size = static_cast<int>(order.size());
  std::vector<int> parents(size);
  for (int place = 0; place < size; ++place) {
    const int above = binary_parent(place, size, half);
    parents[order[place]] = above < 0 ? -1 : order[above];
  }
  return SpanningTree(std::move(parents));
}

SpanningTree SpanningTree::star(int size, int centre) {
  std::vector<int> parents(size, centre);
  parents[centre] = -1;
  return SpanningTree(std::move(parents));
}

SpanningTree SpanningTree::arms(const std::vector<int>& ring, int place) {
  const int size = static_cast<int>(ring.size());
  const auto at = [&](int hops) { return ring[(place + hops) % size]; };
  std::vector<int> parents(size, -1);
  for (int hops = 1; hops < size; ++hops) {
    parents[at(hops)] = at(hops <= size / 2 ? hops - 1 : hops + 1);
  }
  return SpanningTree(std::move(parents));
}

int SpanningTree::depth(int vertex) const {
  int hops = 0;
  for (; vertex != top_; vertex = parents_[vertex]) ++hops;
  return hops;
}

int SpanningTree::distance(int a, int b) const {
  int lower = depth(a) - depth(b);
  int hops = 0;
  for (; a != b; ++hops) {
    if (lower >= 0) {
      a = parents_[a];
      --lower;
    } else {
      b = parents_[b];
      ++lower;
    }
  }
  return hops;
}

bool SpanningTree::is_tip(int vertex) const {
  const int child = first_child_[vertex];
  return child < 0 || (vertex == top_ && next_sibling_[child] < 0);
}

Branch SpanningTree::branch(int vertex, int root) const {
  Branch result{vertex == root ? -1 : parents_[vertex], distance(vertex, root), {}};
  // The edges between the root and the top turn round.
  for (int below = root; below != top_; below = parents_[below]) {
    if (parents_[below] == vertex) result.parent = below;
  }
  const auto adopt = [&](int other) {
    if (other >= 0 && other != result.parent) result.children.push_back({other, is_tip(other)});
  };
  adopt(parents_[vertex]);
  for (int child = first_child_[vertex]; child >= 0; child = next_sibling_[child]) adopt(child);
  std::ranges::sort(result.children, {}, &Branch::Child::id);
  return result;
}

}  // namespace rf
