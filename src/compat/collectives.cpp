// Collectives and operators.
#include <new>
#include <vector>

#include "compat/abi.hpp"
#include "compat/errors.hpp"
#include "compat/types.hpp"

namespace rf::compat {
namespace {

/// The C API has types that NCCL lacks. This is none of them, so the call is refused on every rank.
rfDataType_t nccl_only(rfDataType_t type) {
  return type == rfFloat8e4m3fnuz || type == rfFloat8e5m2fnuz ? static_cast<rfDataType_t>(-1)
                                                              : type;
}

rfDataType_t to_reduce(rfDataType_t type, rfComm_t comm) {
  rfCommInfo_t info{};
  if (!is_fp8(type) || get_info(comm, info) != rfSuccess) return nccl_only(type);
  return as_reduced_on(info.target, type);
}

/// NCCL moves bytes, so its ranks need not agree on a type. What cannot be counted in bytes stays
/// as it is, for the library to refuse.
struct Moved {
  Moved(size_t its_count, rfDataType_t its_type) {
    const size_t size = element_bytes(its_type);
    if (size != 0 && !__builtin_mul_overflow(its_count, size, &count)) return;
    count = its_count;
    type = nccl_only(its_type);
  }

  size_t count = 0;
  rfDataType_t type = rfUint8;
};

/// Null if `elements` is.
const size_t* in_bytes(const size_t* elements, int ranks, size_t size, std::vector<size_t>& room) {
  if (elements == nullptr) return nullptr;
  room.assign(elements, elements + ranks);
  for (size_t& value : room) {
    if (__builtin_mul_overflow(value, size, &value)) value = SIZE_MAX;
  }
  return room.data();
}

/// Of a call's config, we can leave out what only tunes NCCL's kernels, but not what a program may
/// count on.
Result check_config(const char* call, const CallConfig* given) {
  CallConfig known;
  if (given != nullptr && !read_versioned(given, offsetof(CallConfig, min_blocks), kMagic, known)) {
    return refuse(Result::InvalidArgument,
                  {call, ": config isn't initialized; start from NCCL_COLLCONFIG_INITIALIZER"});
  }
  if (known.algorithms != nullptr && *known.algorithms != '\0' && known.force_algorithms != 0) {
    return refuse(Result::InvalidUsage, {call,
                                         ": Ringfence doesn't offer an algorithm for one call; set "
                                         "forceAlgSelection to 0, or use NCCL_ALGO"});
  }
  if (known.launch_event != nullptr) {
    return refuse(Result::InvalidUsage, {call,
                                         ": Ringfence doesn't offer launchCompletionEvent; "
                                         "record the event before the call"});
  }
  return Result::Success;
}

}  // namespace

RF_EXPORT Result ncclAllReduce(const void* send, void* recv, size_t count, rfDataType_t type,
                               rfRedOp_t op, rfComm_t comm, void* stream) {
  return forward(rfAllReduce(send, recv, count, to_reduce(type, comm), op, comm, stream));
}

RF_EXPORT Result ncclReduce(const void* send, void* recv, size_t count, rfDataType_t type,
                            rfRedOp_t op, int root, rfComm_t comm, void* stream) {
  return forward(rfReduce(send, recv, count, to_reduce(type, comm), op, root, comm, stream));
}

RF_EXPORT Result ncclReduceScatter(const void* send, void* recv, size_t count, rfDataType_t type,
                                   rfRedOp_t op, rfComm_t comm, void* stream) {
  return forward(rfReduceScatter(send, recv, count, to_reduce(type, comm), op, comm, stream));
}

RF_EXPORT Result ncclBroadcast(const void* send, void* recv, size_t count, rfDataType_t type,
                               int root, rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfBroadcast(send, recv, moved.count, moved.type, root, comm, stream));
}

RF_EXPORT Result ncclAllGather(const void* send, void* recv, size_t count, rfDataType_t type,
                               rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfAllGather(send, recv, moved.count, moved.type, comm, stream));
}

RF_EXPORT Result ncclAlltoAll(const void* send, void* recv, size_t count, rfDataType_t type,
                              rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfAlltoAll(send, recv, moved.count, moved.type, comm, stream));
}

RF_EXPORT Result ncclGather(const void* send, void* recv, size_t count, rfDataType_t type, int root,
                            rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfGather(send, recv, moved.count, moved.type, root, comm, stream));
}

RF_EXPORT Result ncclScatter(const void* send, void* recv, size_t count, rfDataType_t type,
                             int root, rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfScatter(send, recv, moved.count, moved.type, root, comm, stream));
}

RF_EXPORT Result ncclSend(const void* send, size_t count, rfDataType_t type, int peer,
                          rfComm_t comm, void* stream) {
  const Moved moved(count, type);
  return forward(rfSend(send, moved.count, moved.type, peer, comm, stream));
}

RF_EXPORT Result ncclRecv(void* recv, size_t count, rfDataType_t type, int peer, rfComm_t comm,
                          void* stream) {
  const Moved moved(count, type);
  return forward(rfRecv(recv, moved.count, moved.type, peer, comm, stream));
}

RF_EXPORT Result ncclBcast(void* buffer, size_t count, rfDataType_t type, int root, rfComm_t comm,
                           void* stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

RF_EXPORT Result ncclAlltoAllv(const void* send, const size_t* send_counts,
                               const size_t* send_offsets, void* recv, const size_t* recv_counts,
                               const size_t* recv_offsets, rfDataType_t type, rfComm_t comm,
                               void* stream) try {
  const Moved element(1, type);
  int ranks = 0;
  rfCommCount(comm, &ranks);  // if that fails, so does the call, and its group with it
  std::array<std::vector<size_t>, 4> room;
  const auto bytes = [&](const size_t* elements, size_t i) {
    return in_bytes(elements, ranks, element.count, room.at(i));
  };
  return forward(rfAlltoAllv(send, bytes(send_counts, 0), bytes(send_offsets, 1), recv,
                             bytes(recv_counts, 2), bytes(recv_offsets, 3), element.type, comm,
                             stream));
} catch (const std::bad_alloc&) {
  return refuse(Result::SystemError, {kNoMemory});
}

RF_EXPORT Result ncclRedOpCreatePreMulSum(rfRedOp_t* op, const void* scalar, rfDataType_t type,
                                          rfScalarResidence_t residence, rfComm_t comm) {
  return forward(rfRedOpCreatePreMulSum(op, scalar, to_reduce(type, comm), residence, comm));
}

RF_EXPORT Result ncclRedOpDestroy(rfRedOp_t op, rfComm_t comm) {
  return forward(rfRedOpDestroy(op, comm));
}

// RCCL's first spelling of two names.
RF_EXPORT Result ncclAllToAll(const void* send, void* recv, size_t count, rfDataType_t type,
                              rfComm_t comm, void* stream) {
  return ncclAlltoAll(send, recv, count, type, comm, stream);
}

RF_EXPORT Result ncclAllToAllv(const void* send, const size_t* send_counts,
                               const size_t* send_offsets, void* recv, const size_t* recv_counts,
                               const size_t* recv_offsets, rfDataType_t type, rfComm_t comm,
                               void* stream) {
  return ncclAlltoAllv(send, send_counts, send_offsets, recv, recv_counts, recv_offsets, type, comm,
                       stream);
}

/// Defines `name`Config, which passes `arguments` on. Its first parameters follow.
#define RF_WITH_CONFIG(name, arguments, ...)                              \
  RF_EXPORT Result name##Config(__VA_ARGS__, rfComm_t comm, void* stream, \
                                const CallConfig* config) {               \
    const Result refusal = check_config(#name "Config", config);          \
    return refusal != Result::Success ? refusal : name arguments;         \
  }                                                                       \
  RF_PROFILED(name##Config)

RF_WITH_CONFIG(ncclAllReduce, (send, recv, count, type, op, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, rfRedOp_t op);
RF_WITH_CONFIG(ncclReduce, (send, recv, count, type, op, root, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, rfRedOp_t op, int root);
RF_WITH_CONFIG(ncclReduceScatter, (send, recv, count, type, op, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, rfRedOp_t op);
RF_WITH_CONFIG(ncclBroadcast, (send, recv, count, type, root, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, int root);
RF_WITH_CONFIG(ncclAllGather, (send, recv, count, type, comm, stream), const void* send, void* recv,
               size_t count, rfDataType_t type);
RF_WITH_CONFIG(ncclAlltoAll, (send, recv, count, type, comm, stream), const void* send, void* recv,
               size_t count, rfDataType_t type);
RF_WITH_CONFIG(ncclGather, (send, recv, count, type, root, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, int root);
RF_WITH_CONFIG(ncclScatter, (send, recv, count, type, root, comm, stream), const void* send,
               void* recv, size_t count, rfDataType_t type, int root);

RF_PROFILED(ncclAllReduce);
RF_PROFILED(ncclBroadcast);
RF_PROFILED(ncclBcast);
RF_PROFILED(ncclReduce);
RF_PROFILED(ncclAllGather);
RF_PROFILED(ncclReduceScatter);
RF_PROFILED(ncclAlltoAll);
RF_PROFILED(ncclAlltoAllv);
RF_PROFILED(ncclGather);
RF_PROFILED(ncclScatter);
RF_PROFILED(ncclSend);
RF_PROFILED(ncclRecv);
RF_PROFILED(ncclRedOpCreatePreMulSum);
RF_PROFILED(ncclRedOpDestroy);
RF_PROFILED(ncclAllToAll);
RF_PROFILED(ncclAllToAllv);

}  // namespace rf::compat
