// What the extension's files share.
#pragma once

#include <nanobind/nanobind.h>
#include <ringfence/ringfence.h>

#include <functional>
#include <stdexcept>

namespace nb = nanobind;

/// A call with arguments of its own kind, which lacks only the communicator and the stream.
struct Prepared {
  std::function<rfResult_t(rfComm_t, void*)> make;
};

inline thread_local bool in_signal_handler = false;

inline rfComm_t comm_of(uintptr_t handle) { return reinterpret_cast<rfComm_t>(handle); }

/// Runs a call of the C API without the GIL.
template <class Body>
int unlocked(Body body) {
  if (in_signal_handler) {
    throw std::runtime_error("a signal handler cannot use Ringfence while its thread is in a call");
  }
  const nb::gil_scoped_release release;
  return body();
}

void bind_inference(nb::module_& module);
