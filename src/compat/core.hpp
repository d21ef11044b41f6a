// Ringfence's public API, as the drop-in reaches it. Most builds link the library. A HIP build
// loads it at the first call: see core_loader.cpp.
#pragma once

#include <ringfence/ringfence.h>

#if defined(RF_COMPAT_LOADS_CORE)

#include <atomic>
#include <type_traits>

namespace rf::compat {

/// Null if the library cannot be loaded.
void* find_in_core(const char* name) noexcept;
const char* why_no_core() noexcept;

template <class Function>
class Imported;

/// Without the library a function returns rfUnsupported, and rfGetLastError says why.
template <class Returned, class... Parameters>
class Imported<Returned(Parameters...)> {
 public:
  constexpr explicit Imported(const char* name) : name_(name) {}

  Returned operator()(Parameters... arguments) {
    // Pairs with the store of another thread, which has seen the library initialized.
    void* address = address_.load(std::memory_order_acquire);
    if (address == nullptr) {
      address = find_in_core(name_);
      address_.store(address, std::memory_order_release);
    }
    if (address != nullptr)
      return reinterpret_cast<Returned (*)(Parameters...)>(address)(arguments...);
    if constexpr (std::is_same_v<Returned, rfResult_t>) {
      return rfUnsupported;
    } else {
      return why_no_core();
    }
  }

 private:
  const char* name_;
  std::atomic<void*> address_{nullptr};
};

// Inside this namespace each hides the function of its name. One that is missing fails the link.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a name
#define RF_IMPORT(name) \
  inline constinit Imported<decltype(::name)> name { #name }
// NOLINTEND(bugprone-macro-parentheses)
RF_IMPORT(rfAllGather);
RF_IMPORT(rfAllReduce);
RF_IMPORT(rfAlltoAll);
RF_IMPORT(rfAlltoAllv);
RF_IMPORT(rfBroadcast);
RF_IMPORT(rfCommAbort);
RF_IMPORT(rfCommCount);
RF_IMPORT(rfCommDeregister);
RF_IMPORT(rfCommDestroy);
RF_IMPORT(rfCommDevice);
RF_IMPORT(rfCommFinalize);
RF_IMPORT(rfCommGetAsyncError);
RF_IMPORT(rfCommGetInfo);
RF_IMPORT(rfCommGetUniqueId);
RF_IMPORT(rfCommGrow);
RF_IMPORT(rfCommInitAllConfig);
RF_IMPORT(rfCommInitRankConfig);
RF_IMPORT(rfCommRegister);
RF_IMPORT(rfCommResume);
RF_IMPORT(rfCommRevoke);
RF_IMPORT(rfCommSetFailureMode);
RF_IMPORT(rfCommShrink);
RF_IMPORT(rfCommSplit);
RF_IMPORT(rfCommSuspend);
RF_IMPORT(rfCommUserRank);
RF_IMPORT(rfCommWindowDeregister);
RF_IMPORT(rfCommWindowRegister);
RF_IMPORT(rfGather);
RF_IMPORT(rfGetLastError);
RF_IMPORT(rfGetUniqueIdAt);
RF_IMPORT(rfGetUniqueIdConfig);
RF_IMPORT(rfGroupEnd);
RF_IMPORT(rfGroupSimulateEnd);
RF_IMPORT(rfGroupStart);
RF_IMPORT(rfMemAlloc);
RF_IMPORT(rfMemFree);
RF_IMPORT(rfPutSignal);
RF_IMPORT(rfRecv);
RF_IMPORT(rfRedOpCreatePreMulSum);
RF_IMPORT(rfRedOpDestroy);
RF_IMPORT(rfReduce);
RF_IMPORT(rfReduceScatter);
RF_IMPORT(rfScatter);
RF_IMPORT(rfSend);
RF_IMPORT(rfSetLog);
RF_IMPORT(rfSignal);
RF_IMPORT(rfWaitSignal);
#undef RF_IMPORT

}  // namespace rf::compat

#endif
