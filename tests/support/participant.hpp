// One rank's side of one call: its buffers between guard bytes, the call itself, and the verdict.
#pragma once

#include <string>
#include <vector>

#include "support/call.hpp"
#include "support/comm.hpp"
#include "support/pattern.hpp"

namespace rf::test {

class Participant {
 public:
  /// The bytes of an arena that the call needs on any rank.
  static size_t footprint(const Call& call, int ranks);

  /// Its buffers lie in the footprint that starts `at` that offset of the arenas.
  Participant(Member& member, bool in_rank_order, const Call& call, size_t at);

  /// Starts to write the inputs and guards, which differ from round to round.
  void load(uint64_t round);
  /// Makes the call, without waiting for its stream.
  [[nodiscard]] rfResult_t issue();
  /// Starts to read the buffers back.
  void fetch();
  /// Empty if every byte is right.
  [[nodiscard]] std::string verdict(bool with_results);

  [[nodiscard]] const Member& member() const { return *member_; }
  [[nodiscard]] std::string describe() const;

 private:
  /// A buffer with its guards; in place, both buffers.
  struct Region {
    const char* name;
    Memory memory;
    size_t start;  ///< in the arena
    size_t lead;   ///< guard bytes before the buffer
    size_t bytes;  ///< of the buffer
    std::vector<Segment> inputs;
    std::vector<Segment> results;
  };

  std::byte* add_region(const char* name, size_t elements, size_t& at);
  void paint(const Region& region, std::byte* to, bool with_results) const;
  [[nodiscard]] std::string compare(const Region& region, bool with_results) const;
  [[nodiscard]] bool same_bits_as_peers() const;
  [[nodiscard]] rfResult_t reduce(rfRedOp_t op) const;
  [[nodiscard]] rfResult_t exchange(int to, int from) const;

  Member* member_;
  bool in_rank_order_;
  Call call_;
  Role role_;
  uint64_t round_ = 0;
  Pattern pattern_;
  std::vector<Region> regions_;
  std::byte* send_ = nullptr;
  std::byte* recv_ = nullptr;
  size_t scalar_at_;
};

}  // namespace rf::test
