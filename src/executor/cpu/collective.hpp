// Runs one collective at a time on a CPU rank.
#pragma once

#include <vector>

#include "executor/cpu/loops.hpp"
#include "executor/cpu/wires.hpp"
#include "executor/executor.hpp"

namespace rf::cpu {

class CollectiveRunner final : public Taker {
 public:
  /// `crowded`: peers often sleep, so ringing their bells must be sure.
  CollectiveRunner(const ExecutorSetup& setup, bool crowded);

  /// The job outlives the call.
  void begin(const Job& job);
  void advance(Attempt& attempt);
  /// Gives the call up. Repeat it until it returns true: no peer touches the buffers any more.
  bool quit();
  /// Does a step's arithmetic on a part of its message. The step still signals in its turn.
  bool take(const Part& part) noexcept override;

  void set_window(uint32_t link, uint32_t window, const Window& mapped);
  [[nodiscard]] FaultReport fault(Fault kind, int peer, const Signature& theirs = {}) const;

 private:
  enum class Phase : uint8_t { Entering, Stepping, Leaving };

  /// Where a channel stands in the order that schedule/step.hpp gives.
  struct Cursor {
    const Program* program = nullptr;
    uint32_t rounds = 0;
    uint32_t beats = 0;
    uint32_t beat = 0;
    uint32_t step = 0;
    uint32_t turn = 0;  ///< rounds of this step done in this beat
  };
  /// Up to `most` bytes from `begin` on, of the tile at that offset.
  struct Range {
    uint64_t tile;
    uint32_t begin;
    uint32_t most;
    const Operand* arriving = nullptr;  ///< a source whose bytes are at `arrived`, not in its slot
    const std::byte* arrived = nullptr;
  };
  /// All that the cursors depend on: the signature decides the shape.
  struct Plan {
    Signature signature;
    bool scheduled;
    bool in_place;
    bool operator==(const Plan&) const = default;
  };
  struct PeerBuffers {
    std::byte* input = nullptr;
    std::byte* output = nullptr;
  };

  void start_steps(bool in_place);
  void plan_steps(bool in_place);
  bool check_notes(Attempt& attempt);
  bool enter(Attempt& attempt);
  bool await_presence(uint64_t wanted, Attempt& attempt);
  void say(uint64_t presence);
  std::byte* resolve(uint32_t link, uint64_t where, uint64_t bytes);
  bool run_channel(uint32_t channel, Attempt& attempt);
  bool is_ready(const Instruction& step, const Operand* operands, uint32_t channel,
                Attempt& attempt);
  bool can_run_early(const Instruction& step, const Operand* operands, uint32_t channel,
                     uint64_t offset, const Operand& arriving, bool current);
  bool take_at(const Instruction& step, const Operand* operands, uint32_t channel, uint64_t offset,
               const Operand& arriving, const Part& part);
  void move_range(const Instruction& step, const Operand* operands, uint32_t channel,
                  const Range& range);
  [[nodiscard]] const std::byte* loan_for(const Instruction& step, const Operand* operands,
                                          const Operand& target, uint64_t offset) const;
  bool await_loans(Attempt& attempt);
  [[nodiscard]] uint32_t widening(const Operand& operand) const;
  void run_step(const Instruction& step, const Operand* operands, uint32_t channel,
                uint64_t offset);
  void move(Action action, std::span<const Source> sources, std::span<const Target> targets,
            uint32_t bytes) const;
  Queue& queue(uint32_t channel, uint32_t link) { return queues_[channel * ends_.size() + link]; }
  void ring(uint32_t link) const;

  ExecutorSetup setup_;
  std::span<const LinkEnds> ends_;
  bool crowded_;
  Programs programs_;
  std::vector<Queue> queues_;
  std::vector<Window> windows_;
  uint64_t number_;

  const Job* job_ = nullptr;
  Phase phase_ = Phase::Stepping;
  bool entered_ = false;
  bool lends_ = false;
  int borrower_ = -1;  ///< the latest peer of this call whose message was lent
  Reduction reduction_;
  std::optional<Plan> planned_;
  Chunks chunks_{};
  Tiles tiles_{};
  std::vector<Cursor> cursors_;
  std::vector<uint32_t> unheard_;  ///< links whose note hasn't been compared yet
  std::vector<NoteContent> notes_;
  std::vector<PeerBuffers> buffers_;
  Attempt trial_;  ///< for `take`, with room for every link so that it never allocates
};

}  // namespace rf::cpu
