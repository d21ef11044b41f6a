#include "comm/health.hpp"

#include <algorithm>
#include <cstdio>

#include "base/log.hpp"
#include "comm/renumber.hpp"

namespace rf {
namespace {

constexpr std::chrono::milliseconds kSettling{500};
constexpr std::chrono::milliseconds kHearing{250};
constexpr double kLongestSilenceSeconds = 10;
constexpr size_t kMaxMessageChars = 4096;
/// Up to here each rank tells every other itself.
constexpr int kMostRanksTold = 128;
/// In place of a withdrawal's calls.
constexpr uint64_t kNoWithdrawal = UINT64_MAX;

/// Whom a rank tells of a failure. The neighbours alone would not do: one death can part them.
std::vector<int> contacts(int rank, int ranks, std::span<const int> neighbours) {
  std::set<int> peers(neighbours.begin(), neighbours.end());
  for (int step = 1; step < ranks; step = ranks <= kMostRanksTold ? step + 1 : 2 * step) {
    peers.insert((rank + step) % ranks);
  }
  return {peers.begin(), peers.end()};
}

}  // namespace

Health::Health(int rank, const Settings& settings)
    : rank_(rank),
      dump_directory_(settings.dump_directory),
      log_is_set_(settings.log_level.has_value()),
      longest_silence_(std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
          std::clamp(settings.timeout_seconds, 0.5, kLongestSilenceSeconds)))) {}

void Health::attach(Mesh& mesh) {
  {
    const std::scoped_lock lock(mutex_);
    if (news_.origin == rank_) news_.origin = mesh.rank();
    rank_ = mesh.rank();  // a rank made by a split learns its number only now
    mesh_ = &mesh;
    communicator_ = mesh.id();
    spread_ = false;
    if (failed()) spread();
  }
  mesh.on_message(Topic::Failure, [this](const Message& message) { hear_failure(message); });
  mesh.on_message(Topic::Recorder, [this](const Message& message) { hear_record(message); });
  mesh.on_loss([this](const Mesh::Loss& loss) { lose(loss, true); });
  mesh.on_breakdown([this](const Error& error) { fail(error); });
}

void Health::set_neighbours(std::vector<int> neighbours) {
  const std::scoped_lock lock(mutex_);
  neighbours_ = std::move(neighbours);
}

void Health::detach() {
  Lock lock(mutex_);
  Mesh* mesh = std::exchange(mesh_, nullptr);
  changed_.notify_all();
  lock.unlock();
  if (mesh == nullptr) return;
  mesh->on_message(Topic::Failure, {});
  mesh->on_message(Topic::Recorder, {});
  mesh->on_loss({});
  mesh->on_breakdown({});
}

void Health::end_creation(std::span<const int> former) {
  const std::scoped_lock lock(mutex_);
  creating_ = false;
  if (!failed()) return;
  if (mesh_ == nullptr && communicator_ != 0 && !former.empty()) {
    const Error cause = cause_locked();
    rank_ = former[rank_];
    news_ = {rank_, cause.code(), renumber(cause.what(), former)};
  }
  if (spread_) announce();
}

void Health::set_printing(bool prints) {
  const std::scoped_lock lock(mutex_);
  prints_ = prints && !log_is_set_;
  if (spread_ && !creating_) announce();
}

void Health::on_failure(std::function<void()> stop) {
  const std::scoped_lock lock(mutex_);
  stop_ = std::move(stop);
  if (stop_ && failed()) stop_();
}

void Health::on_departure(std::function<void()> notify) {
  const std::scoped_lock lock(mutex_);
  on_departure_ = std::move(notify);
}

void Health::fail(const Error& error, int gone) {
  const std::scoped_lock lock(mutex_);
  if (error.code() == rfAborted) count_as_lost(rank_);
  if (!failed() && gone >= 0) count_as_lost(gone);
  adopt({rank_, error.code(), std::string(error.what()).substr(0, kMaxMessageChars)});
  spread();
}

void Health::fail_meeting(const Error& error) {
  if (error.code() != rfRemoteError) return fail(error);
  Lock lock(mutex_);
  changed_.wait_for(lock, kHearing, [&] { return failed() || first_death_; });
  adopt({rank_, rfRemoteError,
         first_death_ ? text("rank {} {}", first_death_->loss.peer, first_death_->loss.cause)
                      : error.what()});
  spread();
}

void Health::withdraw(const Error& error) {
  const std::scoped_lock lock(mutex_);
  const bool aborts = error.code() == rfAborted;
  if (aborts) count_as_lost(rank_);
  if (failed() && (spread_ || news_.origin == rank_)) return;
  const News news{rank_, error.code(), error.what()};
  adopt(news);
  logged_ = printed_ = true;
  log(rfLogInfo, "rank {}: {}", rank(), error.what());
  if (mesh_ == nullptr) return;
  const Bytes body = encode(news, recorder_.collectives());
  for (const int peer : neighbours_) mesh_->send(peer, Topic::Failure, body);
}

void Health::fail(const Withdrawal& withdrawal, bool dormant) {
  const std::scoped_lock lock(mutex_);
  adopt({withdrawal.rank, withdrawal.code, withdrawal.message});
  if (!dormant) spread();
}

bool Health::dormant() const {
  const std::scoped_lock lock(mutex_);
  return failed() && !spread_ && news_.origin != rank_;
}

void Health::rouse() {
  const std::scoped_lock lock(mutex_);
  if (failed()) spread();
}

void Health::adopt(const News& news) {
  if (failed()) return;
  news_ = news;
  code_.store(cause_locked().code(), std::memory_order_release);
  if (stop_) stop_();
  changed_.notify_all();
}

void Health::spread() {
  if (std::exchange(spread_, true)) return;
  heard_at_ = Clock::now();
  if (mesh_ != nullptr) {
    records_[rank_] = recorder_.read(communicator_);
    asked_ = contacts(rank_, mesh_->ranks(), neighbours_);
    tell_failure();
    for (const int peer : asked_) tell_record(peer);
  }
  if (!creating_) announce();
}

void Health::announce() {
  const bool asked_for = news_.origin == rank_ && news_.code == rfAborted;
  const std::string line = text("rank {}: {}", rank(), cause_locked().what());
  if (!std::exchange(logged_, true)) log(asked_for ? rfLogInfo : rfLogWarn, "{}", line);
  if (!asked_for && !printed_) printed_ = print(line);
}

bool Health::print(const std::string& line) const {
  return prints_ && !logs(rfLogWarn) && std::fprintf(stderr, "ringfence: %s\n", line.c_str()) > 0;
}

void Health::complain(const std::string& error) const {
  const std::scoped_lock lock(mutex_);
  const std::string line = text("rank {}: {}", rank(), error);
  if (!print(line)) log(rfLogWarn, "{}", line);
}

Bytes Health::encode(const News& news, uint64_t calls) const {
  return Writer()
      .put(news.origin)
      .put(int32_t{news.code})
      .put_list(news.message)
      .put(calls)
      .put_list(std::vector<int32_t>(lost_.begin(), lost_.end()))
      .take();
}

void Health::tell_failure() const {
  if (mesh_ == nullptr) return;
  const Bytes body = encode(news_, kNoWithdrawal);
  for (const int peer : asked_) mesh_->send(peer, Topic::Failure, body);
}

void Health::tell_record(int peer) {
  if (!answered_.insert(peer).second) return;
  const Record& own = records_[rank_];
  mesh_->send(peer, Topic::Recorder, Writer().put_list(own.calls).put_list(own.waits).take());
}

void Health::count_as_lost(int rank) {
  const bool is_new = lost_.insert(rank).second;
  // Among few ranks each finds a death out by itself, but not an abort.
  if (is_new && spread_ && mesh_ != nullptr && (rank == rank_ || mesh_->ranks() > kMostRanksTold)) {
    tell_failure();
  }
}

void Health::hear_failure(const Message& message) {
  const std::scoped_lock lock(mutex_);
  if (mesh_ == nullptr) return;
  const auto is_peer = [&](int rank) {
    return rank >= 0 && rank < mesh_->ranks() && rank != rank_;
  };
  Reader reader(message.body);
  const News news{reader.get<int32_t>(), static_cast<rfResult_t>(reader.get<int32_t>()),
                  reader.get_list<std::string>().substr(0, kMaxMessageChars)};
  const auto calls = reader.get<uint64_t>();
  if (!is_peer(news.origin) && (news.origin != rank_ || !failed())) {
    rf::fail(rfRemoteError, "a peer spoke for rank {}", news.origin);
  }
  for (const int32_t lost : reader.get_list<std::vector<int32_t>>()) {
    if (is_peer(lost)) count_as_lost(lost);
  }
  if (calls != kNoWithdrawal) {
    hear_withdrawal(message, {news.origin, calls, news.code, news.message, Clock::now()});
  } else {
    adopt(news);
    spread();
    tell_record(message.from);
  }
  changed_.notify_all();
}

void Health::hear_withdrawal(const Message& message, const Withdrawal& withdrawal) {
  const bool first = withdrawals_.empty();
  if (!first && message.from != withdrawal.rank) return;
  withdrawals_.push_back(withdrawal);
  if (on_departure_) on_departure_();
  if (!first || failed()) return;
  for (const int peer : neighbours_) {
    if (peer != message.from && peer != withdrawal.rank) {
      mesh_->send(peer, Topic::Failure, message.body);
    }
  }
}

void Health::hear_record(const Message& message) {
  const std::scoped_lock lock(mutex_);
  Reader reader(message.body);
  Record record{reader.get_list<std::vector<RecordedCall>>(),
                reader.get_list<std::string>().substr(0, kMaxMessageChars)};
  if (record.calls.size() > Recorder::kCalls) {
    rf::fail(rfRemoteError, "a peer's record is too long");
  }
  records_.emplace(message.from, std::move(record));
  heard_at_ = Clock::now();
  if (records_.size() + gone_.size() > asked_.size()) changed_.notify_all();
}

void Health::lose_link(int peer, const std::string& cause) { lose({peer, false, cause}, false); }

void Health::lose(const Mesh::Loss& loss, bool is_gone) {
  const std::scoped_lock lock(mutex_);
  const Departure& departure =
      departures_.try_emplace(loss.peer, Departure{loss, Clock::now()}).first->second;
  if (!departure.loss.goodbye && !first_death_) {
    first_death_ = departure;
    if (on_departure_) on_departure_();
  }
  if (is_gone) gone_.insert(loss.peer);
  if (is_gone && !loss.goodbye) count_as_lost(loss.peer);
  changed_.notify_all();
}

bool Health::await_reason(int peer, Clock::duration longest) {
  Lock lock(mutex_);
  return changed_.wait_for(lock, longest, [&] {
    return failed() || std::ranges::count(withdrawals_, peer, &Withdrawal::rank) != 0;
  });
}

Error Health::cause() const {
  const std::scoped_lock lock(mutex_);
  return cause_locked();
}

Error Health::cause_locked() const {
  if (news_.origin == rank_) return {news_.code, news_.message};
  if (news_.code == rfAborted) return {rfRemoteError, text("rank {} aborted", news_.origin)};
  // These are nobody's fault in particular, and which rank notices first is chance.
  const bool shared = news_.code == rfMismatch || news_.code == rfTimeout;
  return {shared ? news_.code : rfRemoteError,
          text("rank {} failed: {}", news_.origin, news_.message)};
}

std::vector<int> Health::silent() const {
  std::vector<int> ranks;
  std::ranges::copy_if(asked_, std::back_inserter(ranks), [&](int rank) {
    return !records_.contains(rank) && !gone_.contains(rank) && !lost_.contains(rank);
  });
  return ranks;
}

/// Counted from the latest answer, since on a crowded machine they trickle in.
void Health::await_answers(Lock& lock, Clock::duration silence) {
  while (mesh_ != nullptr && !silent().empty() && Clock::now() < heard_at_ + silence) {
    changed_.wait_until(lock, heard_at_ + silence);
  }
}

Error Health::report() {
  Lock lock(mutex_);
  Error cause = cause_locked();
  if (cause.code() == rfAborted) return cause;
  spread();
  await_answers(lock, kSettling);
  if (!dump_directory_.empty() && communicator_ != 0 && !std::exchange(dumped_, true)) {
    dump_records(dump_directory_, communicator_, rank_, cause, records_, silent(),
                 std::vector(lost_.begin(), lost_.end()));
  }
  if (std::ranges::all_of(records_, [](const auto& entry) { return entry.second.calls.empty(); })) {
    return cause;
  }
  return {cause.code(), text("{}\n{}", cause.what(), summarize(records_, silent()))};
}

void Health::dump() {
  Lock lock(mutex_);
  if (!spread_ || dump_directory_.empty()) return;
  lock.unlock();
  report();
}

std::optional<Health::Withdrawal> Health::withdrawal(std::optional<int> peer) const {
  const std::scoped_lock lock(mutex_);
  const auto found =
      peer ? std::ranges::find(withdrawals_, *peer, &Withdrawal::rank) : withdrawals_.begin();
  return found == withdrawals_.end() ? std::nullopt : std::optional(*found);
}

std::optional<Health::Departure> Health::departure(int peer) const {
  const std::scoped_lock lock(mutex_);
  const auto found = departures_.find(peer);
  return found == departures_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Health::Departure> Health::first_death() const {
  const std::scoped_lock lock(mutex_);
  return first_death_;
}

std::set<int> Health::known_lost() const {
  const std::scoped_lock lock(mutex_);
  return lost_;
}

std::vector<int> Health::lost_ranks() {
  Lock lock(mutex_);
  if (agreed_lost_) return {agreed_lost_->begin(), agreed_lost_->end()};
  if (!failed()) return {lost_.begin(), lost_.end()};
  spread();
  await_answers(lock, longest_silence_);
  std::set<int> lost = lost_;
  lost.insert(gone_.begin(), gone_.end());
  std::ranges::copy(silent(), std::inserter(lost, lost.end()));
  return {lost.begin(), lost.end()};
}

void Health::settle_lost(const std::set<int>& agreed) {
  const std::scoped_lock lock(mutex_);
  if (failed()) agreed_lost_ = agreed;
}

void Health::warn(const std::string& warning) {
  const std::scoped_lock lock(mutex_);
  warning_ = text("rank {}: {}", rank(), warning);
  log(rfLogWarn, "{}", warning_);
}

std::string Health::warning() const {
  const std::scoped_lock lock(mutex_);
  return warning_;
}

}  // namespace rf
