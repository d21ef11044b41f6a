#include "support/batch.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"

namespace rf::test {
namespace {

constexpr size_t kMostCalls = 256;
/// A batch ends here, unless one call needs more, so that the CPU's work stays in its cache.
constexpr size_t kUsualBytes = size_t{2} << 20;
constexpr int kMostWrongShown = 3;

const char* algorithm_of(const Member& member) {
  constexpr std::array kNames{"none", "ring", "tree", "direct"};
  return kNames.at(info_of(member.handle).lastAlgorithm);
}

}  // namespace

Batch::Batch(Comm& comm, std::span<const Call> calls, size_t start) : Batch(start) {
  for (const Call& call : calls) add(comm, call);
  load();
}

Batch::~Batch() {
  if (!loaded_) return;
  for (std::vector<Participant>& parts : calls_) {
    for (Participant& part : parts) {
      if (!part.member().rank->on_gpu()) part.fetch();  // which hands the guards back
    }
  }
}

bool Batch::has_room(const Comm& comm, const Call& call) const {
  return calls_.empty() ||
         (size() < kMostCalls &&
          used_ - start_ + Participant::footprint(call, comm.size()) <= kUsualBytes);
}

void Batch::add(Comm& comm, const Call& call) {
  const size_t footprint = Participant::footprint(call, comm.size());
  if (used_ + footprint > kArenaBytes) throw std::length_error("no room for " + call.describe());
  std::vector<Participant>& parts = calls_.emplace_back();
  for (Member& member : comm.members()) {
    parts.emplace_back(member, comm.in_rank_order(), call, used_);
    if (std::ranges::find(members_, &member) == members_.end()) members_.push_back(&member);
  }
  used_ += footprint;
}

void Batch::synchronize() const {
  for (const Member* member : members_) member->rank->synchronize();
}

void Batch::load() {
  ++board().progress;
  ++round_;
  loaded_ = true;
  for (std::vector<Participant>& parts : calls_) {
    for (Participant& part : parts) part.load(round_);
  }
  synchronize();
}

rfResult_t Batch::try_issue(size_t call) {
  std::vector<Participant>& parts = calls_.at(call);
  if (parts.size() == 1) return parts[0].issue();
  rfResult_t result = rfGroupStart();
  for (Participant& part : parts) result = std::max(result, part.issue());
  return std::max(result, rfGroupEnd());
}

void Batch::issue(size_t first, size_t count) {
  rfResult_t result = count > 1 ? rfGroupStart() : rfSuccess;
  size_t call = first;
  for (; call < first + count && result == rfSuccess; ++call) result = try_issue(call);
  if (count > 1) result = std::max(result, rfGroupEnd());
  if (result == rfSuccess) return;
  const Participant& last = calls_.at(std::max(call, first + 1) - 1)[0];
  require(result, text("{}\n(call {} of a group of {})", last.describe(), call - first, count),
          last.member().handle);
}

void Batch::issue_all(const std::function<size_t()>& group_size) {
  for (size_t first = 0; first < size();) {
    const size_t count = group_size ? std::min(group_size(), size() - first) : 1;
    issue(first, count);
    first += count;
  }
}

rfResult_t Batch::wait() {
  synchronize();
  for (const Member* member : members_) {
    if (const rfResult_t error = async_error(member->handle); error != rfSuccess) return error;
  }
  return rfSuccess;
}

void Batch::verify() {
  if (wait() != rfSuccess) {
    const std::string what = text("a batch of {} calls, the first being {},\n", size(),
                                  calls_.front().front().describe());
    for (const Member* member : members_)
      require(async_error(member->handle), what, member->handle);
  }
  verify_bytes();
}

void Batch::verify_bytes() { judge(true); }

void Batch::verify_guards() { judge(false); }

void Batch::judge(bool with_results) {
  loaded_ = false;
  for (std::vector<Participant>& parts : calls_) {
    for (Participant& part : parts) part.fetch();
  }
  synchronize();
  std::string report;
  int wrong = 0;
  for (size_t call = 0; call < size(); ++call) {
    for (Participant& part : calls_[call]) {
      const std::string verdict = part.verdict(with_results);
      if (verdict.empty() || ++wrong > kMostWrongShown) continue;
      report += text("{}\n  in call {} of {}: {}\n", verdict, call, size(), part.describe());
    }
  }
  if (wrong == 0) return;
  throw std::runtime_error(text("{}{} wrong in this batch, whose last algorithm was {}", report,
                                wrong, algorithm_of(*members_.front())));
}

void play(Comm& comm, std::span<const Call> calls, const std::function<size_t()>& group_size) {
  while (!calls.empty()) {
    Batch batch;
    for (; !calls.empty() && batch.has_room(comm, calls[0]); calls = calls.subspan(1)) {
      batch.add(comm, calls[0]);
    }
    batch.load();
    batch.issue_all(group_size);
    batch.verify();
  }
}

void play(Comm& comm, const Call& call) { play(comm, std::span(&call, 1)); }

}  // namespace rf::test
