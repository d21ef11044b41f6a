// Trees over the numbers from 0, which may be hung from any of their vertices.
#pragma once

#include <vector>

namespace rf {

/// What one vertex sees of a tree.
struct Branch {
  struct Child {
    int id;
    bool leaf;
  };
  int parent = -1;
  int depth = 0;
  std::vector<Child> children;
};

class SpanningTree {
 public:
  /// From each vertex's parent, with -1 at the top.
  explicit SpanningTree(std::vector<int> parents);

  /// Half 0 or 1 of a double binary tree: no vertex has children in both halves.
  static SpanningTree binary(int size, int half);
  /// The same, with order[i] in the place of i.
  static SpanningTree binary(const std::vector<int>& order, int half);
  static SpanningTree star(int size, int centre);
  /// Both ways round a ring from ring[place], until the two arms meet.
  static SpanningTree arms(const std::vector<int>& ring, int place);

  [[nodiscard]] int top() const { return top_; }
  [[nodiscard]] int distance(int a, int b) const;
  /// The branch at `vertex` when the tree hangs from `root`. Its children ascend.
  [[nodiscard]] Branch branch(int vertex, int root) const;

 private:
  [[nodiscard]] int depth(int vertex) const;
  [[nodiscard]] bool is_tip(int vertex) const;

  int top_ = 0;
  std::vector<int> parents_;
  std::vector<int> first_child_;
  std::vector<int> next_sibling_;
};

}  // namespace rf
