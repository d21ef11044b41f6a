// A call as the user made it, and how it is checked and turned into jobs.
#pragma once

#include <map>
#include <vector>

#include "executor/job.hpp"

namespace rf {

class Composite;
class Engine;

/// One side of AlltoAllv.
struct Parts {
  const size_t* counts = nullptr;
  const size_t* displacements = nullptr;
};

struct Request {
  Collective collective = Collective::Barrier;
  const void* send = nullptr;
  void* recv = nullptr;
  size_t count = 0;
  rfDataType_t type = rfUint8;
  rfRedOp_t op = rfSum;
  int root = 0;  ///< or the peer
  void* stream = nullptr;
  Parts send_parts{};
  Parts recv_parts{};
  const Composite* composite = nullptr;  ///< has the rest, for a call that runs as stages
  /// A send half is no call of its own, and neither numbered nor recorded.
  bool send_half = false;

  [[nodiscard]] bool is_transfer() const {
    return collective == Collective::Send || collective == Collective::Recv;
  }
  [[nodiscard]] bool is_one_sided() const { return collective >= Collective::PutSignal; }
  /// Whether all ranks make it, and count it.
  [[nodiscard]] bool is_numbered() const { return !is_transfer() && !is_one_sided() && !send_half; }
};

struct PreMulSum {
  rfDataType_t type = rfFloat32;
  uint64_t value = 0;
  const void* address = nullptr;  ///< if it is read when the call runs
};
using Operators = std::map<int, PreMulSum>;

/// Each of these throws what is wrong with the request. The rank's device is current.
void check_type(rfDataType_t type);
uint64_t checked_bytes(const char* what, uint64_t count, rfDataType_t type, uint64_t times = 1);
CheckedSpan check_buffer(const Engine& engine, const char* argument, const void* pointer,
                         uint64_t bytes, rfDataType_t type, Use use);
Signature signature_of(const Request& request, const Engine& engine, const Operators& operators);
Transfer make_transfer(const Request& request, const Signature& signature, const Engine& engine);
/// Most collectives are one job. Sends and receives, or stages, add further `parts` after it.
void make_job(const Request& request, const Engine& engine, const Operators& operators, Job& job,
              std::vector<Job>& parts);

}  // namespace rf
