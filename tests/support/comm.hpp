// A communicator as one thread of a test holds it: a handle for each rank that it drives.
#pragma once

#include <ringfence/ringfence.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/rank.hpp"

namespace rf::test {

/// The result's name in the header.
std::string result_name(rfResult_t result);

/// Ends the rank's body with a failure, which quotes the library's message, unless all is well.
void require(rfResult_t result, std::string_view what, rfComm_t comm = nullptr);

rfConfig_t config_for(rfAlgorithm_t algorithm, bool reproducible = false);
/// `config`, with the backend of that rank.
rfConfig_t config_of(const Rank& rank, rfConfig_t config = config_for(rfAlgoAuto));

/// Every rank calls, and gets the id that rank `server` made.
rfUniqueId shared_id(Team team, int server = 0);

rfCommInfo_t info_of(rfComm_t comm);
rfResult_t async_error(rfComm_t comm);

struct Member {
  Rank* rank = nullptr;
  rfComm_t handle = nullptr;
  int id = 0;  ///< in this communicator
  int size = 0;
  void* registration = nullptr;
};

class Comm {
 public:
  /// Of all the job's ranks.
  explicit Comm(Team team, const rfConfig_t& config = config_for(rfAlgoAuto));
  explicit Comm(Rank& rank, const rfConfig_t& config = config_for(rfAlgoAuto));
  /// Takes over a handle for each rank of the team.
  Comm(Team team, std::span<const rfComm_t> handles);
  Comm(Rank& rank, rfComm_t handle);
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  /// Aborts if the test has failed, so that the other ranks don't wait for their timeout.
  ~Comm();

  [[nodiscard]] std::span<Member> members() { return members_; }
  [[nodiscard]] rfComm_t get() const { return members_.front().handle; }
  [[nodiscard]] int size() const { return members_.front().size; }
  /// Whether its reductions promise to add in rank order and round once.
  [[nodiscard]] bool in_rank_order() const { return in_rank_order_; }
  /// The handle of a team of one, which the caller now ends.
  rfComm_t release();

 private:
  std::vector<Member> members_;
  bool in_rank_order_ = false;
};

}  // namespace rf::test
