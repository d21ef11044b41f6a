#include "comm/health.hpp"

#include <algorithm>
#include <numeric>

#include "base/log.hpp"

namespace rf {
namespace {

constexpr std::chrono::milliseconds kSettling{500};
constexpr std::chrono::milliseconds kHearing{250};
constexpr size_t kMaxMessageChars = 4096;
/// Up to here every rank's record is passed on to all; beyond it a rank shows its neighbours'.
constexpr int kMostRanksRecorded = 128;

int read_rank(Reader& reader, int ranks) {
  const auto rank = reader.get<int32_t>();
  if (rank < 0 || rank >= ranks) fail(rfRemoteError, "a peer named rank {} of {}", rank, ranks);
  return rank;
}

}  // namespace

void Health::attach(Mesh& mesh, std::vector<int> neighbours) {
  {
    const std::scoped_lock lock(mutex_);
    mesh_ = &mesh;
    communicator_ = mesh.id();
    expected_ = neighbours_ = std::move(neighbours);
    if (mesh.ranks() <= kMostRanksRecorded) {
      expected_.resize(mesh.ranks());
      std::iota(expected_.begin(), expected_.end(), 0);
    }
  }
  mesh.on_message(Topic::Failure, [this](const Message& message) { hear_failure(message); });
  mesh.on_message(Topic::Recorder, [this](const Message& message) { hear_record(message); });
  mesh.on_loss([this](const Mesh::Loss& loss) { lose(loss); });
}

void Health::detach() {
  std::unique_lock lock(mutex_);
  Mesh* mesh = std::exchange(mesh_, nullptr);
  changed_.notify_all();
  lock.unlock();
  if (mesh == nullptr) return;
  mesh->on_message(Topic::Failure, {});
  mesh->on_message(Topic::Recorder, {});
  mesh->on_loss({});
}

void Health::on_failure(std::function<void()> stop) {
  const std::scoped_lock lock(mutex_);
  stop_ = std::move(stop);
  if (stop_ && failed()) stop_();
}

void Health::on_death(std::function<void()> notify) {
  const std::scoped_lock lock(mutex_);
  on_death_ = std::move(notify);
}

void Health::fail(const Error& error, int gone) {
  const std::scoped_lock lock(mutex_);
  if (!failed() && error.code() == rfAborted) lost_.insert(rank_);
  if (!failed() && gone >= 0) lost_.insert(gone);
  adopt({rank_, error.code(), std::string(error.what()).substr(0, kMaxMessageChars)});
}

void Health::fail_creation(Mesh& mesh, const Error& error) {
  if (error.code() != rfRemoteError) return fail(error);
  std::unique_lock lock(mutex_);
  if (mesh_ == nullptr) {
    lock.unlock();
    attach(mesh, {});
    lock.lock();
  }
  changed_.wait_for(lock, kHearing, [&] { return failed() || first_death_; });
  adopt({rank_, rfRemoteError,
         first_death_ ? text("rank {} {}", first_death_->loss.peer, first_death_->loss.cause)
                      : error.what()});
}

void Health::adopt(const News& news) {
  if (failed()) return;
  news_ = news;
  failed_at_ = Clock::now();
  records_[rank_] = recorder_.read();
  code_.store(cause_locked().code(), std::memory_order_release);
  if (stop_) stop_();
  changed_.notify_all();

  const std::vector<int32_t> lost(lost_.begin(), lost_.end());
  tell(Topic::Failure, Writer()
                           .put(news.origin)
                           .put(int32_t{news.code})
                           .put_list(news.message)
                           .put_list(lost)
                           .take());
  tell(Topic::Recorder, Writer().put(rank()).put_list(records_[rank_]).take());
  log(news.origin == rank_ && news.code == rfAborted ? rfLogInfo : rfLogWarn, "rank {}: {}", rank(),
      cause_locked().what());
}

void Health::tell(Topic topic, const Bytes& body, int except) const {
  if (mesh_ == nullptr) return;
  for (const int peer : neighbours_) {
    if (peer != except) mesh_->send(peer, topic, body);
  }
}

void Health::hear_failure(const Message& message) {
  const std::scoped_lock lock(mutex_);
  if (mesh_ == nullptr) return;
  Reader reader(message.body);
  News news;
  news.origin = read_rank(reader, mesh_->ranks());
  news.code = static_cast<rfResult_t>(reader.get<int32_t>());
  news.message = reader.get_list<std::string>().substr(0, kMaxMessageChars);
  if (news.origin == rank_ && !failed()) rf::fail(rfRemoteError, "a peer spoke for this rank");
  for (const int32_t lost : reader.get_list<std::vector<int32_t>>()) {
    if (lost >= 0 && lost < mesh_->ranks() && lost != rank_) lost_.insert(lost);
  }
  adopt(news);
  changed_.notify_all();
}

void Health::hear_record(const Message& message) {
  const std::scoped_lock lock(mutex_);
  if (mesh_ == nullptr) return;
  Reader reader(message.body);
  const int rank = read_rank(reader, mesh_->ranks());
  auto record = reader.get_list<Record>();
  if (record.size() > Recorder::kCalls) rf::fail(rfRemoteError, "a peer's record is too long");
  const bool is_new = rank != rank_ && records_.emplace(rank, std::move(record)).second;
  if (is_new && expected_.size() > neighbours_.size() + 1) {
    tell(Topic::Recorder, message.body, message.from);
  }
  changed_.notify_all();
}

void Health::lose(const Mesh::Loss& loss) {
  const std::scoped_lock lock(mutex_);
  const Departure& departure =
      departures_.try_emplace(loss.peer, Departure{loss, Clock::now()}).first->second;
  if (!departure.loss.goodbye && !first_death_) {
    first_death_ = departure;
    if (on_death_) on_death_();
  }
  if (!loss.goodbye) lost_.insert(loss.peer);
  changed_.notify_all();
}

bool Health::await_failure(Clock::duration longest) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, longest, [&] { return failed(); });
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
  std::ranges::copy_if(expected_, std::back_inserter(ranks), [&](int rank) {
    return !records_.contains(rank) && !departures_.contains(rank) && !lost_.contains(rank);
  });
  return ranks;
}

void Health::settle(std::unique_lock<std::mutex>& lock) {
  changed_.wait_until(lock, failed_at_ + kSettling,
                      [&] { return mesh_ == nullptr || silent().empty(); });
}

Error Health::report() {
  std::unique_lock lock(mutex_);
  Error cause = cause_locked();
  if (cause.code() == rfAborted) return cause;
  settle(lock);
  if (!dump_directory_.empty() && communicator_ != 0 && !std::exchange(dumped_, true)) {
    dump_records(dump_directory_, communicator_, rank_, cause, records_, silent(),
                 std::vector(lost_.begin(), lost_.end()));
  }
  if (std::ranges::all_of(records_, [](const auto& entry) { return entry.second.empty(); })) {
    return cause;
  }
  return {cause.code(), text("{}\n{}", cause.what(), summarize(records_, silent()))};
}

void Health::dump() {
  if (failed() && !dump_directory_.empty()) report();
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

std::vector<int> Health::lost_ranks() {
  std::unique_lock lock(mutex_);
  if (failed()) settle(lock);
  std::set<int> lost = lost_;
  if (failed()) std::ranges::copy(silent(), std::inserter(lost, lost.end()));
  return {lost.begin(), lost.end()};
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
