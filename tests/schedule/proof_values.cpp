// Every Output holds the right expression of the Inputs.
#include <algorithm>

#include "schedule/proof.hpp"

namespace rf::test {
namespace {

/// A chunk of an Input, or a sum of other values.
struct Value {
  int rank = -1;
  uint32_t chunk = 0;
  uint32_t first = 0;  ///< of its addends
  uint32_t count = 0;
  bool finished = false;
};
constexpr uint32_t kUnwritten = UINT32_MAX;

class Evaluation {
 public:
  Evaluation(const Plan& plan, const Wires& wires)
      : plan_(plan),
        wires_(wires),
        ranks_(plan.placement.ranks),
        sums_(reduces(plan.shape.collective) || plan.shape.collective == Collective::Barrier),
        exact_(reduces(plan.shape.collective) && plan.shape.algorithm == rfAlgoDirect),
        carried_(wires.messages.size()) {
    for (int rank = 0; rank < ranks_; ++rank) {
      reads_.emplace_back(input_chunks(plan, rank));
      outputs_.emplace_back(output_chunks(plan, rank), kUnwritten);
    }
  }

  void run(int rank, const Wires::Stop& stop) {
    const Step& step = *stop.step;
    const bool adds = step.action == Action::Reduce || step.action == Action::Finish;
    uint32_t end = stop.receives;
    read_.clear();
    for (const Ref& source : step.sources) {
      read_.push_back(is_receive(source) ? receive(source, wires_.ends[end++])
                                         : read(rank, source));
      if (adds && values_[read_.back()].finished) flaw("rank {} adds to a finished result", rank);
      if (!adds && source.form == Form::Wide) flaw("rank {} copies accumulators", rank);
    }
    if (adds) {
      values_.push_back({.first = static_cast<uint32_t>(addends_.size()),
                         .count = static_cast<uint32_t>(read_.size()),
                         .finished = step.action == Action::Finish});
      addends_.insert(addends_.end(), read_.begin(), read_.end());
      read_.assign(1, values_.size() - 1);
    }
    for (size_t i = 0; i < step.targets.size(); ++i) {
      const Ref& target = step.targets[i];
      const uint32_t value = read_[step.action == Action::Copy ? i : 0];
      check_form(rank, target, values_[value]);
      if (is_send(target)) {
        carried_[wires_.ends[end++]] = value;
        continue;
      }
      uint32_t& cell = outputs_[target.place == Place::Output ? rank : target.peer][target.chunk];
      if (cell != kUnwritten) flaw("rank {} writes a chunk that is already written", rank);
      cell = value;
    }
  }

  Formula check() {
    std::vector<uint32_t> result_of(std::max<size_t>(ranks_, plan_.schedules.front().chunks),
                                    kUnwritten);
    for (int rank = 0; rank < ranks_; ++rank) {
      for (uint32_t chunk = 0; chunk < outputs_[rank].size(); ++chunk) {
        const uint32_t value = outputs_[rank][chunk];
        if (value == kUnwritten) flaw("rank {} never gets chunk {}", rank, chunk);
        if (!sums_) {
          check_copy(rank, chunk, values_[value]);
          continue;
        }
        const uint32_t source = plan_.shape.collective == Collective::ReduceScatter ? rank : chunk;
        if (value != result_of[source]) check_sum(value, source, result_of[source]);
        result_of[source] = value;
        check_in_place(rank, source);
      }
    }
    return exact_ ? common_ : Formula{};
  }

 private:
  uint32_t read(int rank, const Ref& source) {
    const int owner = source.place == Place::Input ? rank : source.peer;
    if (source.form != Form::Raw) flaw("rank {} takes an Input for a partial result", rank);
    ++reads_[owner][source.chunk];
    values_.push_back({.rank = owner, .chunk = source.chunk});
    return values_.size() - 1;
  }

  [[nodiscard]] uint32_t receive(const Ref& source, uint32_t message) const {
    const auto writes_it = [&](const Ref& target) {
      return target.place == Place::Output && target.chunk == source.chunk;
    };
    if (source.place == Place::PeerOutput &&
        std::ranges::none_of(wires_.messages[message].step->targets, writes_it)) {
      flaw("rank {}'s Token doesn't come with the chunk that is then read", source.peer);
    }
    return carried_[message];
  }

  void check_form(int rank, const Ref& target, const Value& value) const {
    bool fits = target.form != Form::Raw;
    if (value.count == 0) fits = target.form == Form::Raw;
    if (value.finished) fits = target.form != Form::Wide;
    if (!fits) flaw("rank {} gives a chunk the wrong form", rank);
    if (exact_ && !value.finished && target.form == Form::Partial) {
      flaw("rank {} rounds before the Finish", rank);
    }
  }

  // In place, these write back the value that the chunk had, which is harmless.
  void check_copy(int rank, uint32_t chunk, const Value& value) const {
    const Collective c = plan_.shape.collective;
    const bool from_root = c == Collective::Broadcast || c == Collective::Scatter;
    uint32_t source = c == Collective::Broadcast ? chunk : 0;
    if (c == Collective::AlltoAll || c == Collective::Scatter) source = rank;
    if (value.rank != (from_root ? plan_.shape.root : static_cast<int>(chunk)) ||
        value.chunk != source) {
      flaw("rank {} has the wrong data in chunk {}", rank, chunk);
    }
  }

  void spell(uint32_t id, uint32_t chunk, Formula& formula) const {
    const Value& value = values_[id];
    if (value.count == 0) {
      if (value.chunk != chunk) flaw("chunk {} is added to chunk {}", value.chunk, chunk);
      formula.push_back(value.rank);
      return;
    }
    formula.push_back(kOpen);
    for (uint32_t i = 0; i < value.count; ++i) spell(addends_[value.first + i], chunk, formula);
    formula.push_back(kClose);
  }

  /// `other` is the same chunk on another rank, which must have the same bits.
  void check_sum(uint32_t value, uint32_t chunk, uint32_t other) {
    if (!values_[value].finished) flaw("chunk {} is never finished", chunk);
    Formula formula;
    spell(value, chunk, formula);
    std::vector<int> times(ranks_);
    for (const int rank : formula) {
      if (rank >= 0) ++times[rank];
    }
    for (int rank = 0; rank < ranks_; ++rank) {
      if (times[rank] != 1) flaw("chunk {} adds rank {} {} times", chunk, rank, times[rank]);
    }
    if (other != kUnwritten) {
      Formula theirs;
      spell(other, chunk, theirs);
      if (theirs != formula) flaw("ranks add chunk {} in different orders", chunk);
    }
    if (common_.empty()) common_ = formula;
    if (exact_ && formula != common_) flaw("the order of a sum depends on its position");
  }

  // The result that overwrites this chunk in place was computed from one read of it, so it comes
  // after that read through messages. Another read would race, but for eager's: its own rank's
  // first step, which executors order for it.
  void check_in_place(int rank, uint32_t chunk) const {
    const bool eager = plan_.shape.eager && plan_.shape.reach == Reach::Staged && ranks_ > 1 &&
                       plan_.shape.collective == Collective::AllReduce;
    if (reads_[rank][chunk] != (eager ? 2 : 1)) {
      flaw("in place, rank {} may overwrite chunk {} before it is read", rank, chunk);
    }
  }

  const Plan& plan_;
  const Wires& wires_;
  int ranks_;
  bool sums_;
  bool exact_;  ///< rounds once, and adds all elements in one order
  std::vector<Value> values_;
  std::vector<uint32_t> addends_;
  std::vector<uint32_t> carried_;  ///< by message
  std::vector<uint32_t> read_;     ///< by the step at hand
  std::vector<std::vector<int>> reads_;
  std::vector<std::vector<uint32_t>> outputs_;
  Formula common_;
};

}  // namespace

Formula check_values(const Plan& plan, const Wires& wires) {
  // There the headers that begin every call are the barrier. Across nodes it is an all-reduce.
  if (plan.shape.collective == Collective::Barrier && plan.placement.nodes.size() == 1) return {};
  Evaluation evaluation(plan, wires);
  for (const auto& [rank, stop] : wires.run({1})) evaluation.run(rank, *stop);
  return evaluation.check();
}

}  // namespace rf::test
