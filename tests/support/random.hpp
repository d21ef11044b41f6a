// Random numbers that are the same on every rank, machine and standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace rf::test {

inline uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t x = a * 0xd1342543de82ef95 + b + 1;
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  return x ^ x >> 29;
}

class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}

  uint64_t next() { return mix(seed_, drawn_++); }
  template <class T>
  T below(T limit) {
    return static_cast<T>(next() % static_cast<uint64_t>(limit));
  }
  bool one_in(int many) { return below(many) == 0; }
  template <class Range>
  auto pick(const Range& range) {
    return *std::next(std::begin(range), below(std::ssize(range)));
  }
  template <class T>
  T pick(std::initializer_list<T> values) {
    return pick<std::initializer_list<T>>(values);
  }

 private:
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

}  // namespace rf::test
