// Runs all ranks' schedules on symbols instead of numbers. It shares no code with the algorithms.
//
// Each rank's steps have a fixed order and each link has one writer and one reader, so what is
// computed, and whether it deadlocks, doesn't depend on timing: one run stands for all.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "schedule/schedule.hpp"

namespace rf::test {

struct Plan {
  /// Builds the schedules.
  Plan(const Placement& where, const Shape& what);

  const Placement& placement;
  Shape shape;
  std::vector<Schedule> schedules;  ///< by rank
};

/// Why a plan is wrong.
struct Flaw : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void flaw(fmt::format_string<Args...> pattern, Args&&... args) {
  throw Flaw(text(pattern, std::forward<Args>(args)...));
}

/// Chunks in a rank's buffers; 0 if it has no such buffer.
uint32_t input_chunks(const Plan& plan, int rank);
uint32_t output_chunks(const Plan& plan, int rank);

inline bool is_receive(const Ref& source) {
  return source.place == Place::Link || source.place == Place::PeerOutput;
}
inline bool is_send(const Ref& target) {
  return target.place == Place::Link || target.place == Place::Token;
}

/// The rules of step.hpp and schedule.hpp that one step can break alone.
void check_steps(const Plan& plan);

/// The messages of a plan, with each send tied to the receive that it meets in a single round.
class Wires {
 public:
  struct Message {
    uint32_t link;
    const Step* step;  ///< that sends it
    const Ref* target;
  };
  /// A step, and where its messages are listed in `ends`: those it receives, then those it sends.
  struct Stop {
    const Step* step;
    uint32_t receives;
    uint32_t sends;
    uint32_t end;
  };

  explicit Wires(const Plan& plan);

  /// Runs calls of these numbers of rounds back to back, on links of kSlotsPerLink messages.
  /// Returns the steps of the first round, in an order in which they can run.
  [[nodiscard]] std::vector<std::pair<int, const Stop*>> run(
      const std::vector<uint32_t>& calls) const;

  std::vector<Message> messages;
  std::vector<uint32_t> ends;
  std::vector<std::vector<Stop>> stops;  ///< by rank
  std::vector<std::pair<int, int>> links;
  uint32_t interleave;
};

/// What a reduction added, as ranks in order, with each sum between kOpen and kClose.
using Formula = std::vector<int>;
inline constexpr int kOpen = -1;
inline constexpr int kClose = -2;

/// One round gives every rank the right result, in place too. For a direct reduction, returns the
/// one formula that all its elements have.
Formula check_values(const Plan& plan, const Wires& wires);

/// How many calls of how many rounds to run.
enum class Effort : uint8_t { Short, Steady, Every };

/// All of the above. Throws a Flaw.
Formula prove(const Plan& plan, Effort effort = Effort::Steady);

}  // namespace rf::test
