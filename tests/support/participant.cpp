#include "support/participant.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>

#include "base/text.hpp"
#include "support/random.hpp"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace rf::test {
namespace {

constexpr size_t kGuardBytes = 256;
constexpr size_t kMostOffset = 16;  ///< elements

size_t whole_guards(size_t bytes) { return (bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes; }

/// Guard bytes show stray writes. Under AddressSanitizer they show stray reads too.
void forbid([[maybe_unused]] const std::byte* start, [[maybe_unused]] size_t bytes,
            [[maybe_unused]] bool forbidden) {
#if defined(__SANITIZE_ADDRESS__)
  (forbidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(start, bytes);
#endif
}

uint64_t element_at(const std::byte* place, const Format& format) {
  uint64_t element = 0;
  std::memcpy(&element, place, format.bytes);
  return element;
}

}  // namespace

size_t Participant::footprint(const Call& call, int ranks) {
  return whole_guards(most_elements(call, ranks) * format_of(call.type).bytes) + 8 * kGuardBytes;
}

Participant::Participant(Member& member, bool in_rank_order, const Call& call, size_t at)
    : member_(&member),
      in_rank_order_(in_rank_order),
      call_(call),
      role_(role_of(call, member.id, member.size)),
      pattern_(call, member.size, in_rank_order, 0),
      scalar_at_(at) {
  at += kGuardBytes;
  Random random(mix(call.seed, ~member.id));
  const size_t size = format_of(call.type).bytes;
  const bool in_place =
      call.in_place == InPlace::Yes || (call.in_place == InPlace::ByRank && random.one_in(2));
  const bool swaps = call.kind == Kind::AlltoAll && member.rank->setup.one_node();
  if (in_place && (role_.can_be_in_place || swaps)) {
    std::byte* both = add_region("the buffer", std::max(role_.send_count, role_.recv_count), at);
    send_ = both + role_.send_at * size;
    recv_ = both + role_.recv_at * size;
    regions_[0].inputs = {{role_.send_at, role_.send_count, member.id, 0}};
    regions_[0].results = role_.results;
    for (Segment& result : regions_[0].results) result.at += role_.recv_at;
    return;
  }
  // A buffer that the rank doesn't use is null, or else an address between guards.
  if (role_.send_count > 0 || random.one_in(2)) {
    send_ = add_region("sendbuff", role_.send_count, at);
    regions_.back().inputs = {{0, role_.send_count, member.id, 0}};
  }
  if (role_.recv_count > 0 || random.one_in(2)) {
    recv_ = add_region("recvbuff", role_.recv_count, at);
    regions_.back().results = role_.results;
  }
}

std::byte* Participant::add_region(const char* name, size_t elements, size_t& at) {
  Random random(mix(mix(call_.seed, member_->id), regions_.size()));
  const size_t size = format_of(call_.type).bytes;
  const Memory memory =
      call_.memory == Memory::ByRank ? random.below(Memory::ByRank) : call_.memory;
  const size_t lead = kGuardBytes + (call_.offsets ? random.below(kMostOffset + 1) * size : 0);
  std::byte* const arena = member_->rank->arena(memory);
  if (memory == Memory::Registered && member_->registration == nullptr) {
    require(rfCommRegister(member_->handle, arena, kArenaBytes, &member_->registration),
            "rfCommRegister");
  }
  regions_.push_back({name, memory, at, lead, elements * size, {}, {}});
  at += whole_guards(lead + elements * size + kGuardBytes);
  return arena + regions_.back().start + lead;
}

void Participant::paint(const Region& region, std::byte* to, bool with_results) const {
  const auto guard = static_cast<int>(1 + mix(call_.seed, round_) % 255);
  std::memset(to, guard, region.lead + region.bytes + kGuardBytes);
  for (const Segment& input : region.inputs) pattern_.paint(to + region.lead, input);
  if (!with_results) return;
  for (const Segment& result : region.results) pattern_.paint(to + region.lead, result);
}

void Participant::load(uint64_t round) {
  round_ = round;
  pattern_ = Pattern(call_, member_->size, in_rank_order_, round);
  const Rank& rank = *member_->rank;
  for (const Region& region : regions_) {
    std::byte* const image = rank.image(region.memory) + region.start;
    const size_t end = region.lead + region.bytes;
    forbid(image, end + kGuardBytes, false);
    paint(region, image, false);
    rank.start_copy(rank.arena(region.memory) + region.start, image, end + kGuardBytes);
    forbid(image + end, kGuardBytes, !rank.on_gpu());
  }
  if (call_.reduces() && call_.op == Operator::PreMulSum) {
    const uint64_t scalar = pattern_.scalar(member_->id);
    std::byte* const image = rank.image(Memory::Plain) + scalar_at_;
    std::memcpy(image, &scalar, sizeof scalar);
    rank.start_copy(rank.arena() + scalar_at_, image, sizeof scalar);
  }
}

rfResult_t Participant::reduce(rfRedOp_t op) const {
  rfComm_t comm = member_->handle;
  void* const stream = member_->rank->stream(call_.stream);
  if (call_.kind == Kind::Reduce) {
    return rfReduce(send_, recv_, call_.count, call_.type, op, call_.root, comm, stream);
  }
  const auto function = call_.kind == Kind::AllReduce ? rfAllReduce : rfReduceScatter;
  return function(send_, recv_, call_.count, call_.type, op, comm, stream);
}

rfResult_t Participant::exchange(int to, int from) const {
  rfComm_t comm = member_->handle;
  void* const stream = member_->rank->stream(call_.stream);
  const auto send = [&] { return rfSend(send_, call_.count, call_.type, to, comm, stream); };
  const auto receive = [&] { return rfRecv(recv_, call_.count, call_.type, from, comm, stream); };
  if (to < 0) return from < 0 ? rfSuccess : receive();
  if (from < 0) return send();
  const bool send_first = mix(call_.seed, member_->id) % 2 == 0;
  const std::array results{rfGroupStart(), send_first ? send() : receive(),
                           send_first ? receive() : send(), rfGroupEnd()};
  return std::ranges::max(results);
}

rfResult_t Participant::issue() {
  rfComm_t comm = member_->handle;
  void* const stream = member_->rank->stream(call_.stream);
  const int id = member_->id;
  const int ranks = member_->size;
  const auto [count, type, root] = std::tuple(call_.count, call_.type, call_.root);
  switch (call_.kind) {
    case Kind::Broadcast:
      if (send_ == recv_ && call_.seed % 2 == 0) {
        return rfBcast(recv_, count, type, root, comm, stream);
      }
      return rfBroadcast(send_, recv_, count, type, root, comm, stream);
    case Kind::AllGather:
      return rfAllGather(send_, recv_, count, type, comm, stream);
    case Kind::AlltoAll:
      return rfAlltoAll(send_, recv_, count, type, comm, stream);
    case Kind::AlltoAllv:
      return rfAlltoAllv(send_, role_.send_counts.data(), role_.send_starts.data(), recv_,
                         role_.recv_counts.data(), role_.recv_starts.data(), type, comm, stream);
    case Kind::Gather:
      return rfGather(send_, recv_, count, type, root, comm, stream);
    case Kind::Scatter:
      return rfScatter(send_, recv_, count, type, root, comm, stream);
    case Kind::Barrier:
      return rfBarrier(comm, stream);
    case Kind::Shift:
      return exchange((id + root) % ranks, (id + ranks - root) % ranks);
    case Kind::Transfer:
      return exchange(id == root ? call_.peer : -1, id == call_.peer ? root : -1);
    default:
      break;
  }
  if (call_.op != Operator::PreMulSum) return reduce(static_cast<rfRedOp_t>(call_.op));
  const uint64_t immediate = pattern_.scalar(id);
  const bool in_memory = mix(call_.seed, id) % 2 == 0;
  const void* scalar = &immediate;
  if (in_memory) scalar = member_->rank->arena() + scalar_at_;
  rfRedOp_t op = rfSum;
  const rfResult_t made = rfRedOpCreatePreMulSum(
      &op, scalar, type, in_memory ? rfScalarDevice : rfScalarHostImmediate, comm);
  if (made != rfSuccess) return made;
  // As frameworks do, destroy the operator as soon as the call is made, even inside a group.
  const rfResult_t result = reduce(op);
  const rfResult_t destroyed = rfRedOpDestroy(op, comm);
  return result == rfSuccess ? destroyed : result;
}

void Participant::fetch() {
  const Rank& rank = *member_->rank;
  for (const Region& region : regions_) {
    std::byte* const image = rank.image(region.memory) + region.start;
    const size_t bytes = region.lead + region.bytes + kGuardBytes;
    forbid(image, bytes, false);
    rank.start_copy(image, rank.arena(region.memory) + region.start, bytes);
  }
}

std::string Participant::compare(const Region& region, bool with_results) const {
  thread_local std::vector<std::byte> wanted;
  const size_t bytes = region.lead + region.bytes + kGuardBytes;
  if (wanted.size() < bytes) wanted.resize(bytes);
  paint(region, wanted.data(), true);
  const std::byte* const image = member_->rank->image(region.memory) + region.start;
  if (std::memcmp(image, wanted.data(), bytes) == 0) return "";

  const Format& format = format_of(call_.type);
  const double leeway = pattern_.has_leeway() ? pattern_.leeway() : -1;
  std::string first;
  size_t wrong = 0;
  for (size_t at = 0; at < bytes; at += format.bytes) {
    const uint64_t got = element_at(image + at, format);
    const uint64_t want = element_at(&wanted[at], format);
    if (got == want) continue;
    const size_t index = (at - region.lead) / format.bytes;
    const bool is_result = std::ranges::any_of(region.results, [&](const Segment& result) {
      return index >= result.at && index < result.at + result.count;
    });
    if (is_result && !with_results) continue;
    if (is_result && call_.reduces()) {
      if (std::abs(format.decode(got) - format.decode(want)) <= leeway) continue;
      // Which NaN is promised only to be the same on every rank.
      if (std::isnan(format.decode(got)) && std::isnan(format.decode(want))) continue;
    }
    if (wrong++ > 0) continue;
    first = text("{}[{}]{} is {:#x} ({}), not {:#x} ({})", region.name,
                 static_cast<ptrdiff_t>(at - region.lead) / static_cast<ptrdiff_t>(format.bytes),
                 is_result ? "" : ", which the call must not write,", got, format.decode(got), want,
                 format.decode(want));
  }
  return wrong == 0 ? "" : text("{}; {} elements are wrong", first, wrong);
}

bool Participant::same_bits_as_peers() const {
  const Region& region = regions_.back();
  const std::byte* const result = member_->rank->image(region.memory) + region.start + region.lead;
  const uint64_t digest =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(result), region.bytes});
  // Each rank compares with the one before it. The top bits tell whose result it finds.
  constexpr int kTagShift = 44;
  const uint64_t number = ++member_->rank->digests;
  const uint64_t entry = number << kTagShift | digest >> (64 - kTagShift);
  const uint64_t found = board().digests.at(number % board().digests.size()).exchange(entry);
  return found == entry || found >> kTagShift != entry >> kTagShift;
}

std::string Participant::verdict(bool with_results) {
  for (const Region& region : regions_) {
    if (std::string wrong = compare(region, with_results); !wrong.empty()) return wrong;
  }
  const bool everyone_has_it =
      call_.kind == Kind::AllReduce && call_.count > 0 && member_->size == member_->rank->size;
  return !with_results || !everyone_has_it || same_bits_as_peers() ? ""
                                                                   : "another rank got other bits";
}

std::string Participant::describe() const {
  std::string description = text("rank {} of {}: {}", member_->id, member_->size, call_.describe());
  for (const Region& region : regions_) {
    description += text("; {} is {} memory at offset {}", region.name, name(region.memory),
                        region.lead - kGuardBytes);
  }
  return description;
}

}  // namespace rf::test
