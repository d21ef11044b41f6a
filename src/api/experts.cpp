// The C API: dispatch and combine.
#include "api/boundary.hpp"
#include "base/sized.hpp"
#include "comm/engine.hpp"
#include "comm/experts_calls.hpp"

using namespace rf;  // NOLINT(google-build-using-namespace): this file is the C API

rfResult_t rfExpertsGetInfo(rfComm_t comm, const rfExpertsConfig_t* config, rfExpertsInfo_t* info) {
  return with_communicator(comm, [&](const auto& found) {
    const Experts experts(found->engine(), read_sized(config, "config"));
    copy_sized(info, &experts.info, sizeof experts.info, "info");
  });
}

rfResult_t rfExpertsCreate(rfComm_t comm, const rfExpertsConfig_t* config, rfExperts_t* experts) {
  return with_communicator(comm, [&](const auto& found) {
    required(experts, "experts") = nullptr;
    found->check();
    const gpu::DeviceScope scope(found->device());
    const Engine& engine = found->engine();
    WindowHandle handle = 0;
    run_with_peers(found, engine.experts().create(engine, config, handle));
    *experts = reinterpret_cast<rfExperts_t>(handle);
  });
}

rfResult_t rfExpertsDestroy(rfComm_t comm, rfExperts_t experts) {
  return with_communicator(comm, [&](const auto& found) {
    if (experts == nullptr) return;
    const Engine& engine = found->engine();
    const gpu::DeviceScope scope(found->device());
    engine.watchdog().collect();
    run_with_peers(found, [&engine, experts] {
      engine.experts().destroy(engine, reinterpret_cast<WindowHandle>(experts));
    });
  });
}

rfResult_t rfDispatch(const rfDispatchArgs_t* args, int halves, rfExperts_t experts, rfComm_t comm,
                      void* stream) {
  const CompositeOf call(DispatchCall{args, halves, reinterpret_cast<WindowHandle>(experts)});
  return submit(comm, {.collective = Collective::Dispatch,
                       .stream = stream,
                       .composite = &call,
                       .send_half = halves == RF_HALF_SEND});
}

rfResult_t rfCombine(const rfCombineArgs_t* args, int halves, rfExperts_t experts, rfComm_t comm,
                     void* stream) {
  const CompositeOf call(CombineCall{args, halves, reinterpret_cast<WindowHandle>(experts)});
  return submit(comm, {.collective = Collective::Combine,
                       .stream = stream,
                       .composite = &call,
                       .send_half = halves == RF_HALF_SEND});
}
