#include "executor/programs.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "executor/gpu/work.hpp"
#include "schedule/rails.hpp"

namespace rf {
namespace {

constexpr uint32_t kMaxBoxes = 255;

constexpr uint64_t kPack = 16;

size_t program_words(const Schedule& schedule) {
  size_t bytes = sizeof(Program);
  for (const Step& step : schedule.steps) {
    bytes += sizeof(Instruction) + (step.sources.size() + step.targets.size()) * sizeof(Operand);
  }
  return bytes / sizeof(uint64_t);
}

uint32_t most_messages_on_a_link(const Schedule& schedule, std::span<const int> node) {
  std::map<int, uint32_t> sent;
  uint32_t most = 0;
  for (const Step& step : schedule.steps) {
    for (const Ref& target : step.targets) {
      if (target.place == Place::Link && std::ranges::binary_search(node, target.peer)) {
        most = std::max(most, ++sent[target.peer]);
      }
    }
  }
  return most;
}

bool uses_only_roots_links(Collective collective) {
  return collective == Collective::Gather || collective == Collective::Scatter;
}

Schedule as_single_round(Schedule schedule) {
  std::ranges::stable_sort(schedule.steps, {}, &Step::lag);
  return schedule;
}

bool sends_first(const Schedule& schedule, std::span<const int> node) {
  const auto is_remote = [&](const Ref& ref) {
    return ref.place == Place::Link && !std::ranges::binary_search(node, ref.peer);
  };
  const Schedule round = as_single_round(schedule);
  for (const Step& step : round.steps) {
    if (std::ranges::any_of(step.sources, is_remote)) return false;
    if (std::ranges::any_of(step.targets, is_remote)) return true;
  }
  return false;
}

bool is_message(const Ref& ref) { return ref.place == Place::Link; }

bool sends_same_to_all(const Step& step, size_t ranks) {
  return step.action != Action::Copy &&
         std::cmp_equal(std::ranges::count_if(step.targets, is_message), ranks - 1);
}

SharedMessages find_shared_messages(const Placement& placement, const Shape& shape, int rank) {
  SharedMessages shared(placement.ranks);
  for (int peer = 0; peer < placement.ranks; ++peer) {
    for (const Step& step : build_schedule(placement, shape, peer).steps) {
      if (std::ranges::any_of(
              step.targets, [&](const Ref& ref) { return is_message(ref) && ref.peer == rank; })) {
        shared[peer].push_back(sends_same_to_all(step, shared.size()));
      }
    }
  }
  return shared;
}

void write_program(const Schedule& schedule, Collective collective, const Links& links,
                   const SharedMessages& shared, uint64_t* words) {
  Program head{static_cast<uint32_t>(schedule.steps.size()), schedule.chunks, schedule.interleave,
               0};
  std::vector<Instruction> instructions;
  std::vector<Operand> operands;
  std::array<std::array<uint8_t, kMaxLinks>, 2> boxes{};
  const auto add = [&](const Step& step, bool targets) {
    const std::vector<Ref>& refs = targets ? step.targets : step.sources;
    const bool results = spreads_results(collective) && holds_results(step, targets);
    if (refs.empty() || refs.size() > kMaxStepRefs) {
      fail(rfInternalError, "a step has {} operands on one side", refs.size());
    }
    for (const Ref& ref : refs) {
      const bool own = ref.place == Place::Input || ref.place == Place::Output;
      const int link = own ? 0 : links.link_to(ref.peer);
      if (link < 0) fail(rfInternalError, "a schedule names rank {}, which has no link", ref.peer);
      const uint8_t box = ref.place == Place::Link ? boxes[targets ? 1 : 0][link]++ : 0;
      const bool remote = ref.place == Place::Link && !links.neighbours()[link].local;
      const bool is_shared =
          is_message(ref) && !shared.empty() &&
          (targets ? sends_same_to_all(step, shared.size()) : shared[ref.peer].at(box));
      operands.push_back({ref.place, ref.form, static_cast<uint8_t>(link), box, ref.chunk,
                          is_shared, results && remote, targets});
    }
  };
  for (Step step : schedule.steps) {
    size_t writes = step.targets.size();
    if (!shared.empty() && sends_same_to_all(step, shared.size())) {
      std::ranges::stable_partition(step.targets, std::not_fn(is_message));
      writes -= shared.size() - 2;
    }
    instructions.push_back({static_cast<uint32_t>(operands.size()), step.lag,
                            static_cast<uint16_t>(step.sources.size()),
                            static_cast<uint16_t>(step.targets.size()),
                            static_cast<uint16_t>(writes), step.action});
    add(step, false);
    add(step, true);
    head.most_lag = std::max(head.most_lag, step.lag);
  }
  auto* at = reinterpret_cast<std::byte*>(words);
  const auto append = [&](const auto& item) {
    std::memcpy(at, &item, sizeof item);
    at += sizeof item;
  };
  append(head);
  std::ranges::for_each(instructions, append);
  std::ranges::for_each(operands, append);
}

}  // namespace

Routine& Programs::get(const Shape& shape) {
  auto found = routines_.find(shape);
  if (found == routines_.end()) found = routines_.emplace(shape, make(shape)).first;
  return found->second;
}

Code Programs::compile(const std::vector<Schedule>& variants, Collective collective,
                       const SharedMessages& shared) const {
  Code code;
  code.variants = static_cast<uint32_t>(variants.size());
  for (const Schedule& schedule : variants) {
    code.words_each = std::max(code.words_each, static_cast<uint32_t>(program_words(schedule)));
  }
  code.words.resize(variants.size() * code.words_each);
  for (size_t i = 0; i < variants.size(); ++i) {
    write_program(variants[i], collective, links_, shared, &code.words[i * code.words_each]);
  }
  return code;
}

Routine Programs::make(const Shape& shape) const {
  Routine routine;
  std::vector<Schedule> variants;
  const int count = std::min<int>(variant_count(placement_, shape), sizing_.layout.channels);
  for (Shape variant = shape; variant.variant < count; ++variant.variant) {
    variants.push_back(build_schedule(placement_, variant, rank_));
  }
  const bool shares = outboxes_ && shape.algorithm == rfAlgoDirect;
  routine.staged =
      compile(variants, shape.collective,
              shares ? find_shared_messages(placement_, shape, rank_) : SharedMessages());
  const bool one_node = placement_.nodes.size() == 1;
  const std::vector<int>& node = placement_.nodes[position_of(placement_, rank_).node].ranks;
  routine.sends_first = !one_node && sends_first(variants[0], node);

  if (reach_ != Reach::Staged && (shape.algorithm == rfAlgoDirect || !one_node)) {
    Shape zero_copy = shape;
    zero_copy.reach = reach_;
    zero_copy.eager = false;
    routine.zero_copy = compile({build_schedule(placement_, zero_copy, rank_)}, shape.collective);
  }
  // Between nodes, direct sends partial sums wider than a packet.
  const bool widens =
      !one_node && !shape.eager && shape.algorithm == rfAlgoDirect && reduces(shape.collective);
  if (sizing_.layout.packet_bytes != 0 && !widens) {
    size_t words = 0;
    for (const int rank : node) {
      const Schedule schedule = build_schedule(placement_, shape, rank);
      routine.boxes = std::max(routine.boxes, most_messages_on_a_link(schedule, node));
      words = std::max(words, program_words(schedule));
    }
    if (routine.boxes <= kMaxBoxes && words <= kernels::kProgramWords) {
      routine.packets = compile({as_single_round(variants[0])}, shape.collective);
    }
  }
  return routine;
}

uint64_t Programs::longest_tile(const Shape& shape, rfDataType_t type) const {
  uint64_t most = sizing_.layout.slot_bytes;
  if (shape.algorithm == rfAlgoDirect && placement_.nodes.size() > 1) {
    most /= wide_ratio(type);
  } else if (shape.algorithm == rfAlgoDirect && !uses_only_roots_links(shape.collective)) {
    // A direct step fills a slot of every peer. Small tiles keep all of them in the cache, large
    // ones need fewer fences. A collective that only reduces has fewer slots in use.
    const bool only_reduces =
        reduces(shape.collective) && shape.collective != Collective::AllReduce;
    const uint64_t step = only_reduces ? sizing_.step_bytes * 7 / 4 : sizing_.step_bytes;
    const uint64_t share =
        std::min(step / std::max(placement_.ranks - 1, 1), sizing_.step_bytes / 2);
    const uint64_t unit = only_reduces ? kLeastTile / 2 : kLeastTile;
    most = std::min(most, std::max(share / unit * unit, kLeastTile));
  }
  return most;
}

Tiles Programs::tiles(const Shape& shape, rfDataType_t type, uint64_t chunk_bytes) const {
  const InboxLayout& layout = sizing_.layout;
  const uint64_t most = longest_tile(shape, type);
  if (layout.channels == 1) return {static_cast<uint32_t>(most), 1};
  const auto channels = static_cast<uint32_t>(std::clamp<uint64_t>(
      ceil_div(chunk_bytes, std::min(most, sizing_.least_tile)), 1, layout.channels));
  const uint64_t even = round_up<uint64_t>(ceil_div<uint64_t>(chunk_bytes, channels), 512);
  return {static_cast<uint32_t>(std::clamp<uint64_t>(even, kPack, most)), channels};
}

}  // namespace rf
