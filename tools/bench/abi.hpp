// The calls that Ringfence and NCCL's ABI have in common. Their arguments and the values of their
// enums are the same, so one table and one communicator serve both, at the same cost.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "library.hpp"

namespace rf::bench {

struct Abi {
  /// Throws the library's own account of a failed call.
  void require(rfResult_t result, const char* call, rfComm_t comm = nullptr) const {
    if (result != rfSuccess) raise(result, call, comm);
  }
  [[noreturn]] void raise(rfResult_t result, const char* call, rfComm_t comm) const;
  /// Owns what mem_alloc gave.
  [[nodiscard]] gpu::Memory adopt(void* memory, int device) const;

  std::string path;  ///< empty for Ringfence
  decltype(&rfGetErrorString) error_string = nullptr;
  decltype(&rfGetUniqueId) unique_id = nullptr;
  decltype(&rfCommDestroy) destroy = nullptr;
  decltype(&rfCommAbort) abort = nullptr;
  decltype(&rfCommGetAsyncError) async_error = nullptr;
  decltype(&rfGroupStart) group_start = nullptr;
  decltype(&rfGroupEnd) group_end = nullptr;
  decltype(&rfAllReduce) all_reduce = nullptr;
  decltype(&rfBroadcast) broadcast = nullptr;
  decltype(&rfReduce) reduce = nullptr;
  decltype(&rfAllGather) all_gather = nullptr;
  decltype(&rfReduceScatter) reduce_scatter = nullptr;
  decltype(&rfSend) send = nullptr;
  decltype(&rfRecv) recv = nullptr;

  // A library may lack these. Sends and receives then stand in for the first four.
  decltype(&rfAlltoAll) alltoall = nullptr;
  decltype(&rfAlltoAllv) alltoallv = nullptr;
  decltype(&rfGather) gather = nullptr;
  decltype(&rfScatter) scatter = nullptr;
  decltype(&rfBarrier) barrier = nullptr;
  decltype(&rfRedOpCreatePreMulSum) make_operator = nullptr;
  decltype(&rfGetLastError) last_error = nullptr;
  decltype(&rfCommGetInfo) info = nullptr;
  decltype(&rfMemFree) mem_free = nullptr;
  decltype(&rfCommRegister) register_buffer = nullptr;
  decltype(&rfCommDeregister) deregister_buffer = nullptr;
  rfResult_t (*register_window)(rfComm_t, void*, size_t, void** window, int flags) = nullptr;
  rfResult_t (*deregister_window)(rfComm_t, void* window) = nullptr;
};

using InitRank = std::function<rfResult_t(rfComm_t* comm, const rfUniqueId& id, int rank)>;

/// Collective. `abi` and `ranks` must outlive the result.
std::unique_ptr<Communicator> connect_through(const Abi& abi, const Ranks& ranks,
                                              const InitRank& init_rank);

}  // namespace rf::bench
