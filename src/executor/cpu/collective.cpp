#include "executor/cpu/collective.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace rf::cpu {
namespace {

/// Small enough that the tile one rank has reduced is still in its cache when peers fetch it.
constexpr uint32_t kInPlaceTile = 128 << 10;
/// A shorter message is copied to its slot, so that the call needn't wait until it has left. With
/// small slots, half of one is enough.
constexpr uint32_t kLeastLoan = 16 << 10;

bool takes_message(const Operand& source) {
  return source.place == Place::Link || source.place == Place::PeerOutput;
}

bool sends_message(const Operand& target) {
  return target.place == Place::Link || target.place == Place::Token;
}

}  // namespace

CollectiveRunner::CollectiveRunner(const ExecutorSetup& setup, bool crowded)
    : setup_(setup),
      ends_(setup.links.ends()),
      crowded_(crowded),
      programs_(setup.placement, setup.links, setup.rank, setup.sizing, Reach::Pull),
      windows_(setup.uses_windows ? ends_.size() * kMaxWindows : 0),
      number_(setup.sizing.layout.start),
      notes_(ends_.size()),
      buffers_(ends_.size()) {
  const InboxLayout& layout = setup.sizing.layout;
  trial_.awaited.reserve(ends_.size());
  for (uint32_t channel = 0; channel < layout.channels; ++channel) {
    for (const LinkEnds& link : ends_) {
      queues_.emplace_back(link, layout, layout.pair_queues + channel);
    }
  }
}

void CollectiveRunner::set_window(uint32_t link, uint32_t window, const Window& mapped) {
  // Pairs with `resolve`. The peer names a window only while this rank has confirmed it.
  Window& entry = windows_[link * kMaxWindows + window];
  release(entry.base, mapped.base);
  release(entry.bytes, mapped.bytes);
}

FaultReport CollectiveRunner::fault(Fault kind, int peer, const Signature& theirs) const {
  return {kind, peer, number_ - setup_.sizing.layout.start, job_->signature, theirs};
}

void CollectiveRunner::ring(uint32_t link) const {
  if (SharedBell* bell = setup_.links.peer_bell(link)) bell->ring(crowded_);
}

void CollectiveRunner::begin(const Job& job) {
  job_ = &job;
  ++number_;
  entered_ = job.offers_buffers();
  if (entered_) say(presence::entered(number_));
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    post_note(ends_[link], NoteKind::Call, number_,
              {job.signature, job.locators[0], job.locators[1]});
    ring(link);
  }
  unheard_.resize(ends_.size());
  std::iota(unheard_.begin(), unheard_.end(), 0);

  reduction_ = {job.signature.type(), job.signature.op(),
                static_cast<uint32_t>(setup_.placement.ranks), job.scalar};
  if (job.scalar_in_memory.size() != 0) {
    std::memcpy(&reduction_.scalar, job.scalar_in_memory.data(), job.scalar_in_memory.size());
  }
  const Network* network = setup_.links.network();
  lends_ = network != nullptr && network->borrows();
  phase_ = Phase::Entering;
  if (!entered_) start_steps(false);
}

void CollectiveRunner::start_steps(bool in_place) {
  phase_ = Phase::Stepping;
  // A program often repeats a call, and planning it again would be a tenth of a small one's time.
  const Plan wanted{job_->signature, job_->scheduled, in_place};
  if (planned_ == wanted) {
    for (Cursor& cursor : cursors_) cursor.beat = 0;
    return;
  }
  planned_.reset();
  cursors_.clear();
  if (job_->scheduled) plan_steps(in_place);
  planned_ = wanted;
}

void CollectiveRunner::plan_steps(bool in_place) {
  const Routine& routine = programs_.get(job_->shape);
  const Code& code = in_place ? routine.in_place : routine.staged;
  const Signature& signature = job_->signature;
  chunks_ = Chunks::of(signature, Chunks::bytes_each(signature, code.variant(0).chunks));
  tiles_ = programs_.tiles(job_->shape, signature.type(), chunks_.each);
  // Links carry data in a program that runs in place only for Reduce, and must have room for it.
  if (in_place && signature.collective() != Collective::Reduce) tiles_ = {kInPlaceTile, 1};
  for (uint32_t channel = 0; channel < tiles_.channels; ++channel) {
    const Program& program = code.variant(channel);
    const uint32_t rounds = tiles_.rounds(chunks_.each, channel);
    cursors_.push_back({&program, rounds, beats(rounds, program.interleave, program.most_lag)});
  }
}

void CollectiveRunner::advance(Attempt& attempt) {
  if (phase_ == Phase::Entering && !enter(attempt)) return;
  if (phase_ == Phase::Stepping) {
    bool finished = true;
    for (uint32_t channel = 0; channel < cursors_.size(); ++channel) {
      if (!run_channel(channel, attempt)) finished = false;
    }
    // Whatever it waits for might never come if the calls differ.
    if ((finished || !attempt.moved) && !check_notes(attempt)) return;
    if (!finished || !await_loans(attempt)) return;
    phase_ = Phase::Leaving;
    if (entered_) say(presence::done(number_));
  }
  attempt.done = !entered_ || await_presence(presence::done(number_), attempt);
}

bool CollectiveRunner::check_notes(Attempt& attempt) {
  if (unheard_.empty()) return true;
  std::erase_if(unheard_, [&](uint32_t link) {
    const auto note = read_note(ends_[link], NoteKind::Call, number_);
    if (!note) return false;
    if (!(note->signature == job_->signature)) {
      attempt.fault = fault(Fault::Mismatch, ends_[link].peer, note->signature);
      return false;
    }
    notes_[link] = *note;
    return attempt.moved = true;
  });
  if (unheard_.empty()) return true;
  attempt.for_note = true;
  attempt.awaited.clear();
  for (const uint32_t link : unheard_) attempt.awaited.push_back(ends_[link].peer);
  return false;
}

void CollectiveRunner::say(uint64_t presence) {
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    uint64_t& word = flags_in(ends_[link].out, setup_.sizing.layout.pair_queues).presence;
    if (presence == presence::done(number_)) {
      release(word, presence);
      ring(link);
    } else {
      std::atomic_ref(word).store(presence);  // with the loads below: see `presence`
    }
  }
}

bool CollectiveRunner::await_presence(uint64_t wanted, Attempt& attempt) {
  bool all = true;
  for (const LinkEnds& link : ends_) {
    const uint64_t seen =
        std::atomic_ref(flags_in(link.in, setup_.sizing.layout.pair_queues).presence).load();
    if (presence::reached(seen, wanted)) continue;
    all = false;
    attempt.awaited.push_back(link.peer);
    if (seen == presence::kQuit) attempt.fault = fault(Fault::PeerQuit, link.peer);
  }
  return all;
}

std::byte* CollectiveRunner::resolve(uint32_t link, uint64_t where, uint64_t bytes) {
  if (windows_.empty()) return reinterpret_cast<std::byte*>(where);
  Window& entry = windows_[link * kMaxWindows + locator::window_of(where)];
  return locator::inside({acquire(entry.base), acquire(entry.bytes)}, where, bytes);
}

bool CollectiveRunner::enter(Attempt& attempt) {
  if (!check_notes(attempt)) return false;
  if (std::ranges::any_of(notes_,
                          [](const auto& note) { return note.input == locator::kStaged; })) {
    say(presence::done(number_));
    entered_ = false;
    start_steps(false);
    return true;
  }
  if (!await_presence(presence::entered(number_), attempt)) return false;
  const Signature& signature = job_->signature;
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    const int peer = ends_[link].peer;
    PeerBuffers& buffers = buffers_[link];
    buffers.input = resolve(link, notes_[link].input, signature.input_bytes(reduction_.ranks));
    buffers.output = resolve(link, notes_[link].output, signature.output_bytes(reduction_.ranks));
    if ((buffers.input == nullptr && signature.has_input(peer)) ||
        (buffers.output == nullptr && signature.has_output(peer))) {
      attempt.fault = fault(Fault::BadBuffer, peer);
      return false;
    }
  }
  start_steps(true);
  return true;
}

bool CollectiveRunner::await_loans(Attempt& attempt) {
  if (borrower_ < 0 || !setup_.links.network()->has_loans()) {
    borrower_ = -1;
    return true;
  }
  attempt.awaited.push_back(borrower_);
  return false;
}

bool CollectiveRunner::quit() {
  if (std::exchange(borrower_, -1) >= 0) setup_.links.network()->recall();
  if (!entered_) return true;
  say(presence::kQuit);
  // Another process only reads, through a mapping of its own, and might be stopped.
  for (uint32_t link = 0; link < ends_.size(); ++link) {
    uint64_t& word = flags_in(ends_[link].in, setup_.sizing.layout.pair_queues).presence;
    if (setup_.links.neighbours()[link].same_process &&
        std::atomic_ref(word).load() == presence::entered(number_)) {
      return false;
    }
  }
  return true;
}

/// Runs at most one beat, so that a stop is seen soon. Returns whether the channel is finished.
bool CollectiveRunner::run_channel(uint32_t channel, Attempt& attempt) {
  Cursor& at = cursors_[channel];
  if (at.beat == at.beats) return true;
  const Program& program = *at.program;
  for (; at.step < program.steps; ++at.step, at.turn = 0) {
    const Instruction& step = program.instructions()[at.step];
    const Operand* operands = program.operands() + step.first;
    const Rounds due = rounds_in_beat(at.beat, step.lag, at.rounds, program.interleave);
    for (; due.begin + at.turn < due.end; ++at.turn) {
      if (!is_ready(step, operands, channel, attempt)) return false;
      run_step(step, operands, channel, tiles_.offset(due.begin + at.turn, channel));
      attempt.moved = true;
      if (Network* network = setup_.links.network()) network->send_now();
    }
  }
  at.step = 0;
  attempt.moved = true;
  return ++at.beat == at.beats;
}

/// Looks for the step that will consume the message. That is often a later one than the cursor's,
/// which waits for room that the peer announces only behind this message.
bool CollectiveRunner::take(const Part& part) noexcept {
  const uint32_t channel = part.queue - setup_.sizing.layout.pair_queues;
  if (phase_ != Phase::Stepping || channel >= cursors_.size()) return false;
  const auto from_peer = [&](const Operand& source) {
    return source.place == Place::Link && ends_[source.link].peer == part.peer;
  };
  uint32_t earlier = 0;
  bool current = true;
  for (Cursor at = cursors_[channel]; at.beat < at.beats; ++at.beat, at.step = 0) {
    for (; at.step < at.program->steps; ++at.step, at.turn = 0) {
      const Instruction& step = at.program->instructions()[at.step];
      const std::span from(at.program->operands() + step.first, step.sources);
      const auto source = std::ranges::find_if(from, from_peer);
      const Rounds due = rounds_in_beat(at.beat, step.lag, at.rounds, at.program->interleave);
      for (uint32_t round = due.begin + at.turn; round < due.end; ++round, current = false) {
        if (source == from.end()) continue;
        if (queue(channel, source->link).next_message() + earlier++ != part.message) continue;
        const uint64_t offset = tiles_.offset(round, channel);
        return can_run_early(step, from.data(), channel, offset, *source, current) &&
               take_at(step, from.data(), channel, offset, *source, part);
      }
    }
  }
  return false;
}

/// Only the `current` step can use other messages, or slots.
bool CollectiveRunner::can_run_early(const Instruction& step, const Operand* operands,
                                     uint32_t channel, uint64_t offset, const Operand& arriving,
                                     bool current) {
  if (job_->serial || (step.action == Action::Copy && step.sources > 1)) return false;
  for (uint32_t i = 0; i < uint32_t{step.sources} + step.targets; ++i) {
    const Operand& operand = operands[i];
    if (operand.place != Place::Link || &operand == &arriving) continue;
    Queue& end = queue(channel, operand.link);
    const bool ready = i < step.sources ? current && end.has_message()
                                        : loan_for(step, operands, operand, offset) != nullptr ||
                                              (current && end.has_room());
    if (!ready) return false;
  }
  trial_.reset();
  return check_notes(trial_);
}

bool CollectiveRunner::take_at(const Instruction& step, const Operand* operands, uint32_t channel,
                               uint64_t offset, const Operand& arriving, const Part& part) {
  uint32_t& taken = queue(channel, arriving.link).taken(part.message);
  const uint32_t ratio = widening(arriving);
  const uint64_t left = chunks_.length(operands[0].chunk, offset, tiles_.bytes) - taken;
  if (part.offset != taken * ratio || part.bytes.size() > left * ratio ||
      part.bytes.size() % (size_of(reduction_.type) * ratio) != 0) {
    return false;
  }
  const auto bytes = static_cast<uint32_t>(part.bytes.size() / ratio);
  move_range(step, operands, channel, {offset, taken, bytes, &arriving, part.bytes.data()});
  taken += bytes;
  return true;
}

bool CollectiveRunner::is_ready(const Instruction& step, const Operand* operands, uint32_t channel,
                                Attempt& attempt) {
  bool receives = false;
  for (uint32_t i = 0; i < uint32_t{step.sources} + step.targets; ++i) {
    const Operand& operand = operands[i];
    const bool source = i < step.sources;
    if (!(source ? takes_message(operand) : sends_message(operand))) continue;
    Queue& end = queue(channel, operand.link);
    if (!(source ? end.has_message() : end.has_room())) {
      attempt.awaited.push_back(ends_[operand.link].peer);
      return false;
    }
    if (source) __builtin_prefetch(end.message());
    receives |= source;
  }
  // Data from a rank whose call differs must not be passed on to ranks that cannot see its note.
  return !receives || check_notes(attempt);
}

uint32_t CollectiveRunner::widening(const Operand& operand) const {
  return operand.form == Form::Wide ? wide_ratio(reduction_.type) : 1;
}

/// Where the user's buffers hold the message for `target` once the step has run, if the network may
/// send it from there. An output is written once. In place, an input is overwritten only by a
/// result that depends on the message, unless the job is serial.
const std::byte* CollectiveRunner::loan_for(const Instruction& step, const Operand* operands,
                                            const Operand& target, uint64_t offset) const {
  if (!lends_ || target.place != Place::Link || ends_[target.link].network == 0 ||
      widening(target) != 1 ||
      chunks_.length(target.chunk, offset, tiles_.bytes) < std::min(kLeastLoan, tiles_.bytes / 2)) {
    return nullptr;
  }
  const std::span to(operands + step.sources, step.targets);
  const bool copies = step.action == Action::Copy;
  if (const auto kept = std::ranges::find(to, Place::Output, &Operand::place);
      !copies && kept != to.end()) {
    return job_->output.data() + kept->chunk * chunks_.each + offset;
  }
  const Operand& source = operands[copies ? &target - to.data() : 0];
  const bool unchanged = (copies || step.action == Action::Spread) &&
                         source.place == Place::Input && reduction_.op != Op::PreMulSum &&
                         !job_->serial;
  return unchanged ? job_->input.data() + source.chunk * chunks_.each + offset : nullptr;
}

void CollectiveRunner::move_range(const Instruction& step, const Operand* operands,
                                  uint32_t channel, const Range& range) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): clearing them costs more than a small call
  std::array<Source, kMaxStepRefs> sources;
  std::array<Target, kMaxStepRefs> targets;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  const std::span from(operands, step.sources);
  const std::span to(operands + step.sources, step.targets);
  const size_t taken = range.begin;
  const uint64_t offset = range.tile + taken;
  const auto length = [&](const Operand& operand) {
    return chunks_.length(operand.chunk, offset, range.most);
  };
  const auto within = [&](std::byte* buffer, const Operand& operand) {
    return length(operand) == 0 ? nullptr : buffer + operand.chunk * chunks_.each + offset;
  };

  for (size_t i = 0; i < from.size(); ++i) {
    const Operand& source = from[i];
    const bool own = source.place == Place::Input;
    const std::byte* data = nullptr;
    if (&source == range.arriving) {
      data = range.arrived;
    } else if (source.place == Place::Link) {
      data = queue(channel, source.link).message() + taken * widening(source);
    } else if (own) {
      data = within(job_->input.data(), source);
    } else {
      const PeerBuffers& peer = buffers_[source.link];
      data = within(source.place == Place::PeerInput ? peer.input : peer.output, source);
    }
    sources[i] = {data, source.form, own};
  }
  size_t written = 0;
  for (const Operand& target : to) {
    if (target.place == Place::Token || loan_for(step, operands, target, range.tile) != nullptr)
      continue;
    const Target place{target.place == Place::Link
                           ? queue(channel, target.link).room() + taken * widening(target)
                           : within(job_->output.data(), target),
                       target.form};
    if (step.action == Action::Copy) {
      const auto pair = static_cast<size_t>(&target - to.data());
      move(Action::Spread, {&sources[pair], 1}, {&place, 1}, length(from[pair]));
    } else {
      targets[written++] = place;
    }
  }
  if (written > 0) {
    move(step.action, {sources.data(), from.size()}, {targets.data(), written}, length(from[0]));
  }
}

void CollectiveRunner::run_step(const Instruction& step, const Operand* operands, uint32_t channel,
                                uint64_t offset) {
  uint32_t taken = 0;  // only the last message to arrive can have been
  for (const Operand& source : std::span(operands, step.sources)) {
    if (source.place != Place::Link) continue;
    Queue& end = queue(channel, source.link);
    taken += std::exchange(end.taken(end.next_message()), 0);
  }
  move_range(step, operands, channel, {offset, taken, tiles_.bytes - taken});
  for (const Operand& target : std::span(operands + step.sources, step.targets)) {
    if (!sends_message(target)) continue;
    const uint32_t bytes = chunks_.length(target.chunk, offset, tiles_.bytes) * widening(target);
    Queue& end = queue(channel, target.link);
    if (const std::byte* loan = loan_for(step, operands, target, offset)) {
      borrower_ = ends_[target.link].peer;
      setup_.links.network()->lend(borrower_, setup_.sizing.layout.pair_queues + channel,
                                   end.next_room(), loan);
    }
    end.send(target.place == Place::Link ? bytes : 0);
    ring(target.link);
  }
  for (const Operand& source : std::span(operands, step.sources)) {
    if (!takes_message(source)) continue;
    queue(channel, source.link).consume();
    ring(source.link);
  }
}

void CollectiveRunner::move(Action action, std::span<const Source> sources,
                            std::span<const Target> targets, uint32_t bytes) const {
  if (bytes == 0) return;
  if (action == Action::Spread && !(sources[0].own && reduction_.op == Op::PreMulSum)) {
    spread(sources[0].data, targets, bytes);
  } else {
    reduce(reduction_, sources, targets, bytes, action == Action::Finish);
  }
}

}  // namespace rf::cpu
