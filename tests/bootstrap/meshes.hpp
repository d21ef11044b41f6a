// Ranks as threads or as child processes, on loopback, for the tests of the mesh and the network.
#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "bootstrap/mesh.hpp"

namespace rf::test {

using Meshes = std::vector<std::unique_ptr<Mesh>>;

/// Long enough for a busy machine. A test that must not wait for it expects another code.
inline Deadline ample() { return Deadline(30); }

Bytes bytes_of(const std::string& words);
std::string text_of(const Bytes& bytes);
Introduction on_loopback(int rank = 0);

/// The error that `body` throws, or rfSuccess.
Error outcome_of(const std::function<void()>& body);
testing::AssertionResult is_error(const Error& error, rfResult_t code, const std::string& words);
/// Runs `body` on `count` threads.
std::vector<Error> on_threads(int count, const std::function<void(int)>& body);
/// Throws the first error of any thread.
void all_succeed(int count, const std::function<void(int)>& body);
/// Whether `condition` comes true within 30 s.
bool eventually(const std::function<bool()>& condition);

std::unique_ptr<Mesh> join(const rfUniqueId& id, int rank, int ranks,
                           const Deadline& deadline = ample());
Meshes meet_as_threads(int ranks);
std::vector<int> everyone(int ranks);

size_t open_descriptors();
size_t running_threads();

/// The losses that a mesh reports.
class Losses {
 public:
  explicit Losses(Mesh& mesh);
  Losses(const Losses&) = delete;
  Losses& operator=(const Losses&) = delete;
  ~Losses();

  std::vector<Mesh::Loss> seen();
  /// Waits for the first.
  Mesh::Loss first();

 private:
  Mesh& mesh_;
  std::mutex mutex_;
  std::vector<Mesh::Loss> losses_;
};

/// A rank in a process of its own. It is forked at once, so make it before any thread.
class ChildRank {
 public:
  explicit ChildRank(const std::function<void(const rfUniqueId&)>& body);
  ChildRank(const ChildRank&) = delete;
  ChildRank& operator=(const ChildRank&) = delete;
  ~ChildRank() { kill(); }

  void start(const rfUniqueId& id) const;
  /// Returns once it has stopped.
  void stop() const;
  void resume() const;
  void kill();
  /// 0 if `body` returned, and the code of what it threw otherwise.
  int wait();

 private:
  Fd pipe_;
  pid_t pid_ = -1;
};

}  // namespace rf::test
