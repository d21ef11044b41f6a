// Windows, puts and signals. NCCL's kernels cannot read the handle.
#include "compat/abi.hpp"
#include "compat/errors.hpp"

namespace rf::compat {

// Neither of these two waits for a peer, which programs written against the drop-in rely on.
RF_EXPORT Result ncclCommWindowRegister(rfComm_t comm, void* buffer, size_t size,
                                        rfWindow_t* window, int flags) {
  if ((flags & ~(kWindowSymmetric | kWindowStrictOrdering)) != 0) {
    return refuse(Result::InvalidUsage,
                  {"ncclCommWindowRegister: Ringfence offers windows for collectives and puts; use "
                   "NCCL_WIN_DEFAULT or NCCL_WIN_COLL_SYMMETRIC"});
  }
  return forward(rfCommWindowRegister(comm, buffer, size, window, RF_WINDOW_NO_WAIT));
}

RF_EXPORT Result ncclCommWindowDeregister(rfComm_t comm, rfWindow_t window) {
  return forward(rfCommWindowDeregister(comm, window));
}

RF_EXPORT Result ncclPutSignal(const void* buffer, size_t count, rfDataType_t type, int peer,
                               rfWindow_t window, size_t offset, int signal, int context,
                               unsigned flags, rfComm_t comm, void* stream) {
  return forward(
      rfPutSignal(buffer, count, type, peer, window, offset, signal, context, flags, comm, stream));
}

RF_EXPORT Result ncclSignal(int peer, int signal, int context, unsigned flags, rfComm_t comm,
                            void* stream) {
  return forward(rfSignal(peer, signal, context, flags, comm, stream));
}

RF_EXPORT Result ncclWaitSignal(int count, const rfWaitSignalDesc_t* waits, rfComm_t comm,
                                void* stream) {
  return forward(rfWaitSignal(count, waits, comm, stream));
}

RF_PROFILED(ncclCommWindowRegister);
RF_PROFILED(ncclCommWindowDeregister);
RF_PROFILED(ncclPutSignal);
RF_PROFILED(ncclSignal);
RF_PROFILED(ncclWaitSignal);

}  // namespace rf::compat
