// Calls that are prepared together, made back to back with no wait between them, and then checked.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/participant.hpp"

namespace rf::test {

class Batch {
 public:
  /// Its buffers lie in the arenas from `start` on. Two batches that live at once must not overlap.
  explicit Batch(size_t start = 0) : start_(start), used_(start) {}
  /// Adds the calls, and loads.
  Batch(Comm& comm, std::span<const Call> calls, size_t start = 0);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  /// The same on every rank.
  [[nodiscard]] bool has_room(const Comm& comm, const Call& call) const;
  void add(Comm& comm, const Call& call);
  [[nodiscard]] size_t size() const { return calls_.size(); }

  /// Writes fresh inputs.
  void load();
  /// Makes one call on every rank of the team, in a group if there are several.
  [[nodiscard]] rfResult_t try_issue(size_t call);
  /// Makes calls [first, first + count), in one group if there are several.
  void issue(size_t first, size_t count = 1);
  /// Makes every call, in groups whose sizes `group_size` gives in turn.
  void issue_all(const std::function<size_t()>& group_size = {});
  /// Waits for the streams, and returns the error of any communicator.
  [[nodiscard]] rfResult_t wait();
  /// Waits, and ends the rank's body with a failure if a call failed or a byte is wrong.
  void verify();
  /// The same for the bytes alone, after `wait`.
  void verify_bytes();
  /// After calls that failed: no byte has changed but those of the results.
  void verify_guards();

 private:
  void synchronize() const;
  void judge(bool with_results);

  std::vector<std::vector<Participant>> calls_;
  std::vector<const Member*> members_;
  size_t start_;
  size_t used_;
  uint64_t round_ = 0;
  bool loaded_ = false;
};

/// Makes and checks the calls, in as many batches as they need.
void play(Comm& comm, std::span<const Call> calls, const std::function<size_t()>& group_size = {});
void play(Comm& comm, const Call& call);

}  // namespace rf::test
