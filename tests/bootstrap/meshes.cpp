#include "bootstrap/meshes.hpp"

#include <dirent.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <thread>

namespace rf::test {
namespace {

size_t count_entries(const char* folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder), ::closedir);
  size_t count = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own
  while (listing && ::readdir(listing.get()) != nullptr) ++count;
  return count;
}

}  // namespace

Bytes bytes_of(const std::string& words) {
  const auto bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

std::string text_of(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Introduction on_loopback(int rank) { return {"=lo", bytes_of(text("info {}", rank))}; }

Error outcome_of(const std::function<void()>& body) {
  try {
    body();
    return {rfSuccess, "no error"};
  } catch (...) {
    return current_error();
  }
}

testing::AssertionResult is_error(const Error& error, rfResult_t code, const std::string& words) {
  if (error.code() == code && std::string(error.what()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << error.code() << ": " << error.what();
}

std::vector<Error> on_threads(int count, const std::function<void(int)>& body) {
  std::vector<Error> errors(static_cast<size_t>(count), Error(rfInternalError, "didn't run"));
  std::vector<std::thread> threads;
  threads.reserve(errors.size());
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] { errors[i] = outcome_of([&] { body(i); }); });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

void all_succeed(int count, const std::function<void(int)>& body) {
  for (const Error& error : on_threads(count, body)) {
    if (error.code() != rfSuccess) throw Error(error);
  }
}

bool eventually(const std::function<bool()>& condition) {
  for (const Deadline deadline = ample(); !condition();) {
    if (deadline.expired()) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

std::unique_ptr<Mesh> join(const rfUniqueId& id, int rank, int ranks, const Deadline& deadline) {
  return Mesh::meet(id, rank, ranks, on_loopback(rank), deadline);
}

Meshes meet_as_threads(int ranks) {
  const rfUniqueId id = make_unique_id("=lo");
  Meshes meshes(static_cast<size_t>(ranks));
  all_succeed(ranks, [&](int rank) { meshes[rank] = join(id, rank, ranks); });
  return meshes;
}

std::vector<int> everyone(int ranks) {
  std::vector<int> all(static_cast<size_t>(ranks));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

size_t open_descriptors() { return count_entries("/proc/self/fd"); }
size_t running_threads() { return count_entries("/proc/self/task"); }

Losses::Losses(Mesh& mesh) : mesh_(mesh) {
  mesh.on_loss([this](const Mesh::Loss& loss) {
    const std::scoped_lock lock(mutex_);
    losses_.push_back(loss);
  });
}

Losses::~Losses() { mesh_.on_loss({}); }

std::vector<Mesh::Loss> Losses::seen() {
  const std::scoped_lock lock(mutex_);
  return losses_;
}

Mesh::Loss Losses::first() {
  if (!eventually([&] { return !seen().empty(); })) fail(rfTimeout, "no loss was reported");
  return seen().front();
}

ChildRank::ChildRank(const std::function<void(const rfUniqueId&)>& body) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) fail_errno("pipe");
  const Fd reading(ends[0]);
  pipe_ = Fd(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) fail_errno("fork");
  if (pid_ > 0) return;
  ::alarm(120);
  rfUniqueId id;
  if (::read(reading.get(), &id, sizeof id) != sizeof id) std::_Exit(rfSystemError);
  std::_Exit(outcome_of([&] { body(id); }).code());
}

void ChildRank::start(const rfUniqueId& id) const {
  if (::write(pipe_.get(), &id, sizeof id) != sizeof id) fail_errno("starting a child");
}

void ChildRank::stop() const {
  ::kill(pid_, SIGSTOP);
  ::waitpid(pid_, nullptr, WUNTRACED);
}

void ChildRank::resume() const { ::kill(pid_, SIGCONT); }

void ChildRank::kill() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, -1), nullptr, 0);
}

int ChildRank::wait() {
  int status = 0;
  ::waitpid(std::exchange(pid_, -1), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace rf::test
