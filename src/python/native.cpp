// ringfence._native: the C API with addresses as integers. _native.pyi describes it.
#include "native.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <algorithm>
#include <numeric>

namespace {

enum Kind : uint8_t {
  kAllReduce,
  kBroadcast,
  kReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kAllToAllV,
  kGather,
  kScatter,
  kBarrier,
  kSend,
  kRecv
};

/// The fields of _calls.Call.
using Call = std::tuple<int, uintptr_t, uintptr_t, size_t, int, int, int, std::vector<size_t>,
                        std::optional<std::tuple<uintptr_t, int>>>;
/// Timeout, backend, algorithm, reproducible, blocks and interfaces.
using Config = std::tuple<double, int, int, int, int, std::optional<std::string>>;
using AnyCall = std::variant<Call, const Prepared*>;
using Outcome = std::tuple<int, uintptr_t>;

/// It points into `given`.
rfConfig_t config_of(const Config& given) {
  const auto& [timeout, backend, algorithm, reproducible, blocks, interfaces] = given;
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.timeoutSeconds = timeout;
  config.backend = static_cast<rfBackend_t>(backend);
  config.algorithm = static_cast<rfAlgorithm_t>(algorithm);
  config.reproducible = reproducible;
  config.maxBlocks = blocks;
  config.interfaces = interfaces ? interfaces->c_str() : nullptr;
  config.nonBlocking = 1;
  return config;
}

rfResult_t all_to_all_v(const void* send, void* recv, const std::vector<size_t>& counts,
                        rfDataType_t type, rfComm_t comm, void* stream) {
  const size_t ranks = counts.size() / 2;
  const size_t* const sent = counts.data();
  const size_t* const received = sent + ranks;
  std::vector<size_t> starts(counts.size());
  std::exclusive_scan(sent, received, starts.data(), size_t{0});
  std::exclusive_scan(received, received + ranks, starts.data() + ranks, size_t{0});
  return rfAlltoAllv(send, sent, starts.data(), recv, received, starts.data() + ranks, type, comm,
                     stream);
}

rfResult_t dispatch(const Call& call, rfRedOp_t op, rfComm_t comm, void* stream) {
  const auto& [kind, from, to, count, type_code, plain_op, root, counts, scalar] = call;
  const auto* send = reinterpret_cast<const void*>(from);
  auto* recv = reinterpret_cast<void*>(to);
  const auto type = static_cast<rfDataType_t>(type_code);
  switch (static_cast<Kind>(kind)) {
    case kAllReduce:
      return rfAllReduce(send, recv, count, type, op, comm, stream);
    case kBroadcast:
      return rfBroadcast(send, recv, count, type, root, comm, stream);
    case kReduce:
      return rfReduce(send, recv, count, type, op, root, comm, stream);
    case kAllGather:
      return rfAllGather(send, recv, count, type, comm, stream);
    case kReduceScatter:
      return rfReduceScatter(send, recv, count, type, op, comm, stream);
    case kAllToAll:
      return rfAlltoAll(send, recv, count, type, comm, stream);
    case kAllToAllV:
      return all_to_all_v(send, recv, counts, type, comm, stream);
    case kGather:
      return rfGather(send, recv, count, type, root, comm, stream);
    case kScatter:
      return rfScatter(send, recv, count, type, root, comm, stream);
    case kBarrier:
      return rfBarrier(comm, stream);
    case kSend:
      return rfSend(send, count, type, root, comm, stream);
    case kRecv:
      return rfRecv(recv, count, type, root, comm, stream);
  }
  return rfInternalError;
}

rfResult_t make_call(const AnyCall& any, rfComm_t comm, void* stream) {
  if (const auto* prepared = std::get_if<const Prepared*>(&any))
    return (*prepared)->make(comm, stream);
  const Call& call = std::get<Call>(any);
  const auto& [kind, from, to, count, type, plain_op, root, counts, scalar] = call;
  auto op = static_cast<rfRedOp_t>(plain_op);
  if (!scalar) return dispatch(call, op, comm, stream);
  const auto [address, residence] = *scalar;
  rfResult_t result = rfRedOpCreatePreMulSum(&op, reinterpret_cast<const void*>(address),
                                             static_cast<rfDataType_t>(type),
                                             static_cast<rfScalarResidence_t>(residence), comm);
  if (result != rfSuccess) return result;
  result = dispatch(call, op, comm, stream);
  rfRedOpDestroy(op, comm);
  return result;
}

/// Runs Python's signal handlers while a call waits. If one raises, that ends the call.
class SignalWatch {
 public:
  explicit SignalWatch(rfComm_t comm) : comm_(comm) {
    // Handlers run only there, and other threads' waits would queue for the GIL in vain.
    if (::pthread_self() == main_thread) rfSetWaitHook(look, this);
  }
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch() { rfSetWaitHook(nullptr, nullptr); }

  void raise_if_interrupted() {
    if (raised_) throw std::move(*raised_);
  }

  static inline pthread_t main_thread;

 private:
  static void look(void* context) {
    auto& watch = *static_cast<SignalWatch*>(context);
    if (watch.raised_) return;
    const nb::gil_scoped_acquire acquire;
    in_signal_handler = true;
    const bool raised = PyErr_CheckSignals() != 0;
    in_signal_handler = false;
    if (!raised) return;
    watch.raised_.emplace();
    rfCommFail(watch.comm_, rfAborted, "a signal ended this rank's call");
  }

  rfComm_t comm_;
  std::optional<nb::python_error> raised_;
};

int run(const std::vector<std::tuple<uintptr_t, AnyCall>>& calls, uintptr_t stream_address) {
  if (calls.empty()) return rfSuccess;
  auto* const stream = reinterpret_cast<void*>(stream_address);
  const auto make = [&](const auto& call) {
    return make_call(std::get<AnyCall>(call), comm_of(std::get<uintptr_t>(call)), stream);
  };
  std::optional<SignalWatch> watch;
  const int result = unlocked([&] {
    watch.emplace(comm_of(std::get<uintptr_t>(calls[0])));
    if (calls.size() == 1) return make(calls[0]);
    if (const rfResult_t started = rfGroupStart(); started != rfSuccess) return started;
    // A refusal has failed the communicator, and the group's end returns it.
    for (const auto& call : calls) make(call);
    return rfGroupEnd();
  });
  watch->raise_if_interrupted();
  return result;
}

using Array = nb::ndarray<nb::ro>;

bool is_contiguous(const Array& array) {
  int64_t step = 1;
  for (size_t axis = array.ndim(); axis-- > 0 && array.size() != 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != step) return false;
    step *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

/// Keeps an array's memory in place.
struct Export {
  Array array;
  bool writable;
};

std::optional<Export> export_array(nb::handle source) {
  if (nb::ndarray<> writable; nb::try_cast(source, writable, false)) {
    return Export{Array(writable), true};
  }
  if (Array array; nb::try_cast(source, array, false)) return Export{array, false};
  return {};
}

void bind_arrays(nb::module_& module) {
  module.def("export_array", export_array, nb::arg().none());
  nb::class_<Export>(module, "Export")
      .def_ro("writable", &Export::writable)
      .def_prop_ro("address",
                   [](const Export& e) { return reinterpret_cast<uintptr_t>(e.array.data()); })
      .def_prop_ro("count", [](const Export& e) { return e.array.size(); })
      .def_prop_ro("contiguous", [](const Export& e) { return is_contiguous(e.array); })
      .def_prop_ro("dtype", [](const Export& e) {
        const nb::dlpack::dtype type = e.array.dtype();
        return std::tuple<int, int>(type.code, type.bits * type.lanes);
      });
}

/// For the calls that store a new handle.
template <class Body>
Outcome create(Body body) {
  rfComm_t made = nullptr;
  const int result = unlocked([&] { return body(&made); });
  return {result, reinterpret_cast<uintptr_t>(made)};
}

void bind_creation(nb::module_& module) {
  module.def("unique_id", [](const std::optional<std::string>& address, const Config& given) {
    rfUniqueId id{};
    const rfConfig_t config = config_of(given);
    const int result = unlocked([&] {
      return address ? rfGetUniqueIdAt(&id, address->c_str()) : rfGetUniqueIdConfig(&id, &config);
    });
    return std::tuple(result, nb::bytes(id.internal, sizeof id));
  });
  module.def("init", [](const nb::bytes& bytes, int rank, int ranks, const Config& given) {
    rfUniqueId id{};
    std::copy_n(bytes.c_str(), std::min(bytes.size(), sizeof id), id.internal);
    const rfConfig_t config = config_of(given);
    return create(
        [&](rfComm_t* made) { return rfCommInitRankConfig(made, ranks, id, rank, &config); });
  });
  module.def("split", [](uintptr_t comm, int color, int key) {
    const rfConfig_t config = config_of({});
    return create(
        [&](rfComm_t* made) { return rfCommSplit(comm_of(comm), color, key, made, &config); });
  });
  module.def("recover", [](uintptr_t comm) {
    return create([&](rfComm_t* made) { return rfCommRecover(comm_of(comm), made, nullptr); });
  });
}

template <rfResult_t (*Function)(rfComm_t)>
int on_handle(uintptr_t comm) {
  return unlocked([&] { return Function(comm_of(comm)); });
}

void bind_state(nb::module_& module) {
  module.def("finalize", on_handle<rfCommFinalize>);
  module.def("destroy", on_handle<rfCommDestroy>);
  module.def("abort", on_handle<rfCommAbort>);
  module.def("revoke", [](uintptr_t comm) {
    return unlocked([&] { return rfCommRevoke(comm_of(comm), RF_REVOKE_DEFAULT); });
  });
  module.def("fail", [](uintptr_t comm, int code, const char* reason) -> int {
    return rfCommFail(comm_of(comm), static_cast<rfResult_t>(code), reason);
  });
  module.def("set_failure_mode", [](uintptr_t comm, int flags) -> int {
    return rfCommSetFailureMode(comm_of(comm), flags);
  });
  module.def("state", [](uintptr_t comm) -> int {
    rfResult_t state = rfSuccess;
    const rfResult_t asked = rfCommGetAsyncError(comm_of(comm), &state);
    return asked != rfSuccess ? asked : state;
  });
  module.def("info", [](uintptr_t comm) {
    rfCommInfo_t info{};
    info.size = sizeof info;
    const int result = unlocked([&] { return rfCommGetInfo(comm_of(comm), &info); });
    return std::tuple(result, info.rank, info.ranks, info.device, info.callFailed != 0);
  });
  module.def("last_error", [](uintptr_t comm) {
    std::string text;
    unlocked([&] { return (text = rfGetLastError(comm_of(comm))).size(); });
    return nb::bytes(text.data(), text.size());
  });
  module.def("lost_ranks", [](uintptr_t comm, int ranks) {
    std::vector<int> lost(ranks);
    int count = 0;
    unlocked([&] { return rfCommGetLostRanks(comm_of(comm), lost.data(), ranks, &count); });
    lost.resize(std::min(count, ranks));
    return lost;
  });
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  // Communicators may outlive the interpreter, as its daemon threads do.
  nb::set_leak_warnings(false);
  SignalWatch::main_thread =
      nb::cast<pthread_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  module.def("run", run);
  bind_arrays(module);
  bind_creation(module);
  bind_state(module);
  bind_inference(module);
}
