// The part of ringfence._native for fused and quantized all-reduce, windows and experts.
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include "native.hpp"

namespace {

/// Becomes whichever pointer or handle is wanted.
struct Address {
  uintptr_t value;

  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<T*>(value);
  }
};

template <size_t Count>
using Addresses = std::array<uintptr_t, Count>;

rfDataType_t type_of(int code) { return static_cast<rfDataType_t>(code); }

void bind_reductions(nb::module_& module) {
  module.def("all_reduce_rms_norm", [](Addresses<5> at, size_t rows, size_t hidden, int type,
                                       float epsilon, float bias) {
    return Prepared{[=](rfComm_t comm, void* stream) {
      const rfRmsNormConfig_t config{sizeof config, epsilon, bias};
      return rfAllReduceRmsNorm(Address{at[0]}, Address{at[1]}, Address{at[2]}, Address{at[3]},
                                Address{at[4]}, rows, hidden, type_of(type), &config, comm, stream);
    }};
  });
  module.def("all_reduce_quantized",
             [](uintptr_t send, uintptr_t recv, size_t count, int type, int op, int bits) {
               return Prepared{[=](rfComm_t comm, void* stream) {
                 return rfAllReduceQuantized(Address{send}, Address{recv}, count, type_of(type),
                                             static_cast<rfRedOp_t>(op), bits, comm, stream);
               }};
             });
}

/// Its result code, its address, and an array of bytes that owns it.
std::tuple<int, uintptr_t, nb::object> allocate(size_t bytes, int device) {
  void* memory = nullptr;
  const int result = unlocked([&] { return rfMemAllocOn(&memory, bytes, device); });
  if (result != rfSuccess) return {result, 0, nb::none()};
  const nb::capsule owner(memory, [](void* owned) noexcept {
    const nb::gil_scoped_release release;
    rfMemFree(owned);
  });
  const int kind =
      device == RF_DEVICE_HOST ? nb::device::cpu::value : nb::device::RF_DLPACK_GPU::value;
  nb::ndarray<nb::array_api, uint8_t> array(memory, {bytes}, owner, {}, nb::dtype<uint8_t>(), kind,
                                            std::max(device, 0));
  return {result, reinterpret_cast<uintptr_t>(memory), array.cast()};
}

void bind_windows(nb::module_& module) {
  module.def("allocate", allocate);
  module.def("register_window", [](uintptr_t comm, uintptr_t memory, size_t bytes) {
    rfWindow_t window = nullptr;
    const int result = unlocked([&] {
      return rfCommWindowRegister(comm_of(comm), Address{memory}, bytes, &window,
                                  RF_WINDOW_DEFAULT);
    });
    return std::tuple(result, reinterpret_cast<uintptr_t>(window));
  });
  module.def("deregister_window", [](uintptr_t comm, uintptr_t window) {
    return unlocked([&] { return rfCommWindowDeregister(comm_of(comm), Address{window}); });
  });
  module.def("put_signal", [](uintptr_t source, size_t bytes, int peer, uintptr_t window,
                              size_t offset, int signal) {
    return Prepared{[=](rfComm_t comm, void* stream) {
      return rfPutSignal(Address{source}, bytes, rfUint8, peer, Address{window}, offset, signal, 0,
                         0, comm, stream);
    }};
  });
  module.def("signal", [](int peer, int signal) {
    return Prepared{
        [=](rfComm_t comm, void* stream) { return rfSignal(peer, signal, 0, 0, comm, stream); }};
  });
  module.def("wait_signal", [](int peer, int count, int signal) {
    return Prepared{[=](rfComm_t comm, void* stream) {
      const rfWaitSignalDesc_t awaited{count, peer, signal, 0};
      return rfWaitSignal(1, &awaited, comm, stream);
    }};
  });
}

/// Experts, top-k, hidden size, most tokens and most rows.
using Shape = std::tuple<int, int, int, int, size_t>;

rfExpertsConfig_t config_of(const Shape& shape) {
  const auto [experts, top_k, hidden, tokens, rows] = shape;
  return {sizeof(rfExpertsConfig_t), experts, top_k, hidden, tokens, rows};
}

void bind_experts(nb::module_& module) {
  module.def("experts_info", [](uintptr_t comm, const Shape& shape) {
    const rfExpertsConfig_t config = config_of(shape);
    rfExpertsInfo_t info{};
    info.size = sizeof info;
    const int result = unlocked([&] { return rfExpertsGetInfo(comm_of(comm), &config, &info); });
    return std::tuple(result, std::tuple(info.deviceBytes, info.hostBytes, info.handleBytes,
                                         info.maxRows, info.firstExpert, info.localExperts));
  });
  module.def("create_experts", [](uintptr_t comm, const Shape& shape) {
    const rfExpertsConfig_t config = config_of(shape);
    rfExperts_t made = nullptr;
    const int result = unlocked([&] { return rfExpertsCreate(comm_of(comm), &config, &made); });
    return std::tuple(result, reinterpret_cast<uintptr_t>(made));
  });
  module.def("destroy_experts", [](uintptr_t comm, uintptr_t experts) {
    return unlocked([&] { return rfExpertsDestroy(comm_of(comm), Address{experts}); });
  });
  module.def("dispatch", [](uintptr_t experts, int halves, size_t tokens, size_t rows, int type,
                            int index_type, Addresses<9> at) {
    const rfDispatchArgs_t args{sizeof args,         tokens,         rows,           type_of(type),
                                type_of(index_type), Address{at[0]}, Address{at[1]}, Address{at[2]},
                                Address{at[3]},      Address{at[4]}, Address{at[5]}, Address{at[6]},
                                Address{at[7]},      Address{at[8]}};
    return Prepared{[=](rfComm_t comm, void* stream) {
      return rfDispatch(&args, halves, Address{experts}, comm, stream);
    }};
  });
  module.def("combine", [](uintptr_t experts, int halves, size_t tokens, size_t rows, int type,
                           Addresses<6> at) {
    const rfCombineArgs_t args{
        sizeof args,    tokens,         rows,           type_of(type),  0,
        Address{at[0]}, Address{at[1]}, Address{at[2]}, Address{at[3]}, Address{at[4]},
        Address{at[5]}};
    return Prepared{[=](rfComm_t comm, void* stream) {
      return rfCombine(&args, halves, Address{experts}, comm, stream);
    }};
  });
}

}  // namespace

void bind_inference(nb::module_& module) {
  const nb::class_<Prepared> prepared(module, "Prepared");
  bind_reductions(module);
  bind_windows(module);
  bind_experts(module);
}
