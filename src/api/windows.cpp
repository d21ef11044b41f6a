// The C API: symmetric windows, puts and signals, and the handle for kernels.
#include "api/boundary.hpp"
#include "comm/engine.hpp"
#include "comm/put_calls.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

rfResult_t rfCommWindowRegister(rfComm_t comm, void* buff, size_t size, rfWindow_t* window,
                                int flags) {
  using Kind = SymmetricWindows::Kind;
  return with_communicator(comm, [&](const auto& found) {
    required(window, "window") = nullptr;
    if (flags != RF_WINDOW_DEFAULT && flags != RF_WINDOW_NO_WAIT) {
      fail(rfInvalidArgument, "flags is {}; use RF_WINDOW_DEFAULT or RF_WINDOW_NO_WAIT", flags);
    }
    SymmetricWindows& windows = found->engine().symmetric();
    const bool waits = flags == RF_WINDOW_DEFAULT;
    if (waits) found->check();
    const gpu::DeviceScope scope(found->device());
    const WindowHandle handle = windows.add(waits ? Kind::Collective : Kind::NoWait, [&] {
      if (size == 0 && waits) fail(rfInvalidArgument, "size is 0; a window needs at least a byte");
      return std::span(static_cast<std::byte*>(buff), size);
    });
    if (waits) {
      run_with_peers(found, [&windows, handle, size] {
        windows.join(handle, text("a window of {} bytes", size));
      });
    }
    *window = reinterpret_cast<rfWindow_t>(handle);
  });
}

rfResult_t rfCommWindowDeregister(rfComm_t comm, rfWindow_t window) {
  return with_communicator(comm, [&](const auto& found) {
    if (window == nullptr) return;
    SymmetricWindows& windows = found->engine().symmetric();
    const auto handle = reinterpret_cast<WindowHandle>(window);
    const auto remove = [&windows, handle] { windows.remove(handle); };
    const gpu::DeviceScope scope(found->device());
    found->engine().watchdog().collect();
    windows.kind_of(handle) == SymmetricWindows::Kind::NoWait ? remove()
                                                              : run_with_peers(found, remove);
  });
}

rfResult_t rfPutSignal(const void* localbuff, size_t count, rfDataType_t datatype, int peer,
                       rfWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                       unsigned flags, rfComm_t comm, void* stream) {
  const CompositeOf call(PutCall{Collective::PutSignal, peer, sigIdx, ctx, flags, localbuff, count,
                                 datatype, reinterpret_cast<WindowHandle>(peerWin), peerWinOffset});
  return submit(comm, {.collective = Collective::PutSignal,
                       .count = count,
                       .type = datatype,
                       .stream = stream,
                       .composite = &call});
}

rfResult_t rfSignal(int peer, int sigIdx, int ctx, unsigned flags, rfComm_t comm, void* stream) {
  const CompositeOf call(PutCall{Collective::Signal, peer, sigIdx, ctx, flags});
  return submit(comm, {.collective = Collective::Signal, .stream = stream, .composite = &call});
}

rfResult_t rfWaitSignal(int nDesc, const rfWaitSignalDesc_t* signalDescs, rfComm_t comm,
                        void* stream) {
  const CompositeOf call(WaitCall{nDesc, signalDescs});
  return submit(comm, {.collective = Collective::WaitSignal, .stream = stream, .composite = &call});
}

rfResult_t rfCommGetDevComm(rfComm_t comm, int version, rfDevComm_t* devComm) {
  return with_communicator(comm, [&](const auto& found) {
    rfDevComm& result = required(devComm, "devComm");
    if (version != RF_DEVICE_VERSION) {
      fail(rfUnsupported,
           "the kernels are of device API version {}, and this library serves up to {}; "
           "pass RF_DEVICE_VERSION, or upgrade Ringfence",
           version, RF_DEVICE_VERSION);
    }
    if (found->device() == kHost)
      fail(rfUnsupported, "this rank runs on the CPU, so it has no kernels; use rfPutSignal");
    found->check();
    const gpu::DeviceScope scope(found->device());
    const Engine& engine = found->engine();
    result = engine.tables().connect_all();
    if (Network* network = engine.links().network()) network->expect_replays();
  });
}
