#include "chaos/member.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "base/text.hpp"
#include "support/comm.hpp"
#include "support/random.hpp"
#include "support/resources.hpp"

namespace rf::test {
namespace {

void expect(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

/// The striker's thread reads it while the library writes it.
class Handle {
 public:
  [[nodiscard]] rfComm_t get() const { return __atomic_load_n(&comm_, __ATOMIC_ACQUIRE); }
  void set(rfComm_t comm) { __atomic_store_n(&comm_, comm, __ATOMIC_RELEASE); }
  rfComm_t* place() { return &comm_; }
  void abort() const {
    if (rfComm_t comm = get()) rfCommAbort(comm);
  }

 private:
  rfComm_t comm_ = nullptr;
};

class Participant {
 public:
  Participant(const Plan& plan, int slot, Tally& tally) : plan_(plan), slot_(slot), tally_(tally) {
    config_.timeoutSeconds = plan.timeout_seconds();
  }

  void run() {
    create(plan_.rounds.front().members);
    for (const Round& round : plan_.rounds) {
      round_ = &round;
      fault_ = round.fault_of(slot_);
      generation_ = 0;
      try {
        play();
      } catch (const std::exception& error) {
        throw std::runtime_error(text("{}: {}", round.describe(), error.what()));
      }
      if (fault_ != nullptr) return;
    }
    require(rfCommDestroy(comm_.get()), "rfCommDestroy");
  }

 private:
  void play() {
    const Slots survivors = round_->spared(round_->members);
    if (round_->activity == Activity::Creation) {
      suffer_creation();
    } else if (round_->activity == Activity::Grow) {
      suffer_growth();
    } else {
      meet();
      activity_ = Activity::Collectives;
      arm(false);
      recover_until(survivors);
    }
    if (fault_ != nullptr) return leave();
    expect(members_ == survivors, "a survivor is missing");
    expect(sums_up(comm_.get(), members_, round_->seed), rfGetLastError(comm_.get()));
    meet();
    board().notes[kRoundsOver] = 1 + (round_ - plan_.rounds.data());
  }

  // ---- Work ----

  /// False if the call failed. Its result must be right, or else NaN.
  bool sums_up(rfComm_t comm, const Slots& slots, uint64_t seed) const {
    Random random(seed);
    std::vector<float> values(1 + random.below(random.one_in(4) ? 50'000 : 100));
    const auto weight = [&](size_t i) { return static_cast<float>(1 + (seed + i) % 64); };
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(slot_ + 1) * weight(i);
    const rfResult_t result =
        rfAllReduce(values.data(), values.data(), values.size(), rfFloat32, rfSum, comm, nullptr);
    if (result == rfInvalidHandle && fault_ != nullptr) return false;
    const auto total =
        static_cast<float>(std::reduce(slots.begin(), slots.end(), std::ssize(slots)));
    for (size_t i = 0; i < values.size(); ++i) {
      if (result == rfSuccess ? values[i] == total * weight(i) : std::isnan(values[i])) continue;
      throw std::runtime_error(
          text("element {} is {} after {}", i, values[i], result_name(result)));
    }
    return result == rfSuccess;
  }

  void sum_until_failure(rfComm_t comm, const Slots& slots) {
    activity_ = Activity::Collectives;
    for (uint64_t call = 0; sums_up(comm, slots, mix(round_->seed, call)); ++call) {
    }
  }

  bool use_a_child(uint64_t seed) {
    const int colors = round_->activity == Activity::Split ? 1 + static_cast<int>(seed % 3) : 1;
    Slots slots = members_;
    std::erase_if(slots, [&](int slot) { return slot % colors != slot_ % colors; });
    activity_ = round_->activity;
    const rfResult_t made =
        round_->activity == Activity::Split
            ? rfCommSplit(comm_.get(), slot_ % colors, slot_, child_.place(), nullptr)
            : rfCommShrink(comm_.get(), nullptr, 0, child_.place(), nullptr, RF_SHRINK_DEFAULT);
    if (made != rfSuccess) return false;
    activity_ = Activity::Collectives;
    const bool works = sums_up(child_.get(), slots, seed);
    works ? rfCommDestroy(child_.get()) : rfCommAbort(child_.get());
    return works;
  }

  void work_until_failure() {
    if (round_->activity != Activity::Split && round_->activity != Activity::Shrink) {
      return sum_until_failure(comm_.get(), members_);
    }
    for (uint64_t call = 0; use_a_child(mix(round_->seed, call)); ++call) {
    }
  }

  // ---- Recovery ----

  void recover_until(const Slots& survivors) {
    while (members_ != survivors) {
      work_until_failure();
      arm(true);
      activity_ = Activity::Recover;
      rfComm_t next = nullptr;
      const rfResult_t result = rfCommRecover(comm_.get(), &next, nullptr);
      if (result != rfSuccess && fault_ != nullptr) return;
      require(result, "rfCommRecover");
      std::vector<int> lost(members_.size());
      int count = 0;
      rfComm_t old = comm_.get();
      const rfResult_t asked = rfCommGetLostRanks(old, lost.data(), std::ssize(lost), &count);
      comm_.set(next);
      rfCommDestroy(old);
      if (asked != rfSuccess && fault_ != nullptr) return;
      require(asked, "rfCommGetLostRanks");
      while (count-- > 0) members_.erase(members_.begin() + lost[count]);
      check_members(survivors);
    }
  }

  void check_members(const Slots& survivors) {
    expect(std::ranges::includes(members_, survivors), "a live rank was taken for lost");
    uint64_t digest = 1;
    for (const int slot : members_) digest = mix(digest, slot);
    const auto round = static_cast<size_t>(round_ - plan_.rounds.data());
    uint64_t first = 0;
    board().digests.at(round * 16 + generation_++).compare_exchange_strong(first, digest);
    expect(first == 0 || first == digest, "two ranks recovered with different members");
    int rank = -1;
    int ranks = 0;
    if (rfCommUserRank(comm_.get(), &rank) != rfSuccess) return;  // its next call tells
    if (rfCommCount(comm_.get(), &ranks) != rfSuccess) return;
    expect(rank == rank_in(members_) && ranks == std::ssize(members_),
           "the new communicator isn't that of the ranks that weren't lost");
  }

  // ---- Creation and growth, where a failure leaves nothing to recover from ----

  void create(const Slots& slots) {
    const rfUniqueId id = share_id(slots, nullptr);
    const int64_t start = milliseconds_now();
    require(rfCommInitRankConfig(comm_.place(), std::ssize(slots), id, rank_in(slots), &config_),
            "rfCommInitRankConfig");
    creation_ = std::chrono::milliseconds(1 + milliseconds_now() - start);
    members_ = slots;
  }

  void suffer_creation() {
    require(rfCommDestroy(comm_.get()), "rfCommDestroy");
    const rfUniqueId id = share_id(members_, nullptr);
    activity_ = Activity::Creation;
    arm(false);
    use_and_abort(
        rfCommInitRankConfig(child_.place(), std::ssize(members_), id, rank_in(members_), &config_),
        members_);
    if (fault_ == nullptr) create(round_->spared(members_));
  }

  void suffer_growth() {
    const Slots all = members_;
    members_.resize(all.size() - round_->newcomers);
    const bool is_old = slot_ <= members_.back();
    std::vector<int> leaving(round_->newcomers);
    std::iota(leaving.begin(), leaving.end(), members_.size());
    rfComm_t smaller = nullptr;
    if (is_old) {
      require(rfCommShrink(comm_.get(), leaving.data(), round_->newcomers, &smaller, nullptr, 0),
              "rfCommShrink");
    }
    require(rfCommDestroy(comm_.get()), "rfCommDestroy");
    comm_.set(smaller);

    use_and_abort(grow(all, true), all);
    if (fault_ != nullptr) return;
    meet();
    members_ = is_old ? members_ : Slots();
    if (is_old) recover_until(round_->spared(members_));
    const Slots survivors = round_->spared(all);
    if (survivors.back() < all[all.size() - round_->newcomers]) return;
    require(grow(survivors, false), "rfCommGrow");
    if (is_old) require(rfCommDestroy(comm_.get()), "rfCommDestroy");
    comm_.set(child_.get());
    child_.set(nullptr);
    members_ = survivors;
  }

  rfResult_t grow(const Slots& slots, bool with_faults) {
    const rfUniqueId id = share_id(slots, comm_.get());
    const bool is_old = comm_.get() != nullptr;
    activity_ = Activity::Grow;
    if (with_faults) arm(false);
    return rfCommGrow(comm_.get(), std::ssize(slots), is_old ? nullptr : &id,
                      is_old ? -1 : rank_in(slots), child_.place(), &config_);
  }

  void use_and_abort(rfResult_t made, const Slots& slots) {
    if (made != rfSuccess) return;
    sum_until_failure(child_.get(), slots);
    child_.abort();
  }

  rfUniqueId share_id(const Slots& slots, rfComm_t parent) const {
    rfUniqueId id{};
    meet();
    if (slot_ == slots.front()) {
      require(parent != nullptr ? rfCommGetUniqueId(parent, &id) : rfGetUniqueId(&id), "the id");
      std::memcpy(board().shared.data(), &id, sizeof id);
    }
    meet();
    std::memcpy(&id, board().shared.data(), sizeof id);
    return id;
  }

  // ---- Faults ----

  void arm(bool in_recover) {
    if (fault_ == nullptr) return;
    board().excuse(slot_);
    if (fault_->in_recover != in_recover || striker_.joinable()) return;
    striker_ = std::jthread([this](const std::stop_token& left) {
      std::this_thread::sleep_for(creation_ * fault_->delay);
      ++tally_.at(static_cast<size_t>(activity_.load())).at(static_cast<size_t>(fault_->blow));
      if (fault_->blow == Blow::Kill) board().seats.at(slot_).doomed = true;
      if (fault_->blow != Blow::Abort) {
        kill(getpid(), fault_->blow == Blow::Kill ? SIGKILL : SIGSTOP);
        return;
      }
      do {
        child_.abort();
        comm_.abort();
        sleep_milliseconds(1);
      } while (!left.stop_requested());
    });
  }

  void leave() {
    striker_ = {};
    child_.abort();
    comm_.abort();
  }

  void meet() const { board().meet(slot_, 1, plan_.ranks); }
  [[nodiscard]] int rank_in(const Slots& slots) const {
    return static_cast<int>(std::ranges::find(slots, slot_) - slots.begin());
  }

  const Plan& plan_;
  int slot_;
  Tally& tally_;
  rfConfig_t config_ = RF_CONFIG_INITIALIZER;
  std::chrono::duration<double> creation_{};
  const Round* round_ = nullptr;
  const Fault* fault_ = nullptr;  ///< this process's own
  size_t generation_ = 0;
  Slots members_;  ///< of `comm_`
  Handle comm_;
  Handle child_;
  std::atomic<Activity> activity_{Activity::Collectives};
  std::jthread striker_;
};

}  // namespace

void take_part(const Plan& plan, int slot, Tally& tally) {
  const Resources before = Resources::now();
  Participant(plan, slot, tally).run();
  const std::string growth = before.growth();
  expect(growth.empty(), growth);
}

}  // namespace rf::test
