// The words that the parts of a CPU rank's collective share: the call, and one piece of its work.
#pragma once

#include <span>

#include "executor/job.hpp"
#include "executor/program.hpp"
#include "executor/reduction.hpp"

namespace rf::cpu {

/// The running call, and how its bytes are cut.
struct Call {
  const Job* job = nullptr;
  Reduction reduction;
  Chunks chunks{};
  Tiles tiles{};

  /// The bytes of elements in the operand's tile at that offset.
  [[nodiscard]] uint32_t length(const Operand& operand, uint64_t offset) const {
    return chunks.length(operand.chunk, offset, tiles.bytes);
  }
  /// How many times longer those are on a link.
  [[nodiscard]] uint32_t widening(const Operand& operand) const {
    return operand.form == Form::Wide ? wide_ratio(reduction.type) : 1;
  }
  /// In its buffer.
  [[nodiscard]] uint64_t offset_of(const Operand& operand, uint64_t offset) const {
    return operand.chunk * chunks.each + offset;
  }
};

/// One step of a program, on one tile of each chunk that it names.
struct Task {
  Action action;
  std::span<const Operand> sources;
  std::span<const Operand> targets;
  uint32_t channel;
  uint64_t offset;  ///< of the tile in its chunk
};

/// Where a channel stands in the order that schedule/step.hpp gives.
class Cursor {
 public:
  Cursor(const Program& program, uint32_t channel, uint32_t rounds)
      : program_(&program),
        channel_(channel),
        rounds_(rounds),
        pipeline_steps_(pipeline_steps(rounds, program.interleave, program.most_lag)) {}

  [[nodiscard]] bool finished() const { return pipeline_step_ == pipeline_steps_; }
  /// Of a finished cursor.
  void rewind() { pipeline_step_ = 0; }

  /// Passes the rest of this pipeline step's tasks in turn. Stays at the first for which `pass`
  /// returns false, and then returns false itself.
  template <class Pass>
  bool pass_pipeline_step(const Tiles& tiles, Pass pass) {
    for (; step_ < program_->steps; ++step_, turn_ = 0) {
      const Instruction& step = program_->instructions()[step_];
      const Operand* first = program_->operands() + step.first;
      const Rounds due =
          rounds_in_pipeline_step(pipeline_step_, step.lag, rounds_, program_->interleave);
      for (; due.begin + turn_ < due.end; ++turn_) {
        const Task task{.action = step.action,
                        .sources = {first, step.sources},
                        .targets = {first + step.sources, step.targets},
                        .channel = channel_,
                        .offset = tiles.offset(due.begin + turn_, channel_)};
        if (!pass(task)) return false;
      }
    }
    step_ = 0;
    ++pipeline_step_;
    return true;
  }

 private:
  const Program* program_;
  uint32_t channel_;
  uint32_t rounds_;
  uint32_t pipeline_steps_;
  uint32_t pipeline_step_ = 0;
  uint32_t step_ = 0;
  uint32_t turn_ = 0;  ///< rounds of this step done in this pipeline step
};

}  // namespace rf::cpu
