// Loads Ringfence on the HIP runtime that the process already has.
//
// PyTorch's wheels bring their own runtime, and ask for it by a name that the system's doesn't
// have. A preload that linked HIP would load the system's before it, and with two runtimes in a
// process neither knows the other's streams. So the drop-in links neither HIP nor libringfence.so.
// At its first call it loads a twin of that library, whose references to HIP and HSA are left open.
#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "compat/core.hpp"

namespace rf::compat {
namespace {

constexpr const char* kVersionCall = "hipRuntimeGetVersion";

/// Null if there is none.
const char* loaded_runtime() {
  const char* path = nullptr;
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* found) {
    if (std::strncmp(::basename(object->dlpi_name), "libamdhip64", 11) != 0) return 0;
    *static_cast<const char**>(found) = object->dlpi_name;
    return 1;
  };
  ::dl_iterate_phdr(visit, static_cast<void*>(&path));
  return path;
}

class Core {
 public:
  Core() {
    // The twin has the library's soname, so whichever comes first serves the C API too.
    handle_ = ::dlopen(RF_CORE_SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (handle_ != nullptr || !publish_runtime() || !serves_runtime()) return;
    handle_ = ::dlopen(RF_UNLINKED_CORE, RTLD_NOW | RTLD_GLOBAL);
    if (handle_ == nullptr) blame_loader("Ringfence");
  }

  [[nodiscard]] void* find(const char* name) const {
    return handle_ != nullptr ? ::dlsym(handle_, name) : nullptr;
  }
  [[nodiscard]] const char* failure() const { return failure_.data(); }

 private:
  void blame_loader(const char* what) {
    (void)std::snprintf(failure_.data(), failure_.size(), "the drop-in cannot load %s: %s", what,
                        ::dlerror());
  }

  /// Lets the twin's references find the runtime and its HSA, which Python loads privately.
  bool publish_runtime() {
    const char* loaded = loaded_runtime();
    if (::dlopen(loaded != nullptr ? loaded : RF_HIP_SONAME, RTLD_LAZY | RTLD_GLOBAL) != nullptr) {
      return true;
    }
    blame_loader("a HIP runtime");
    return false;
  }

  /// HIP's structs and constants change with its major version.
  bool serves_runtime() {
    void* in_use = ::dlsym(RTLD_DEFAULT, kVersionCall);
    // Asking starts the runtime, after which a fork cannot use it. Its soname mostly spares us
    // that.
    void* ours = ::dlopen(RF_HIP_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    if (in_use == nullptr || (ours != nullptr && ::dlsym(ours, kVersionCall) == in_use))
      return true;
    int version = 0;
    // HIP 5 has no answer without a GPU, and then none of its structs is used.
    if (reinterpret_cast<int (*)(int*)>(in_use)(&version) != 0) return true;
    const int major = version / 10'000'000;
    if (major == RF_HIP_MAJOR) return true;
    Dl_info runtime{};
    ::dladdr(in_use, &runtime);
    (void)std::snprintf(failure_.data(), failure_.size(),
                        "this process uses HIP %d.%d (%s), but the drop-in was built for HIP %d; "
                        "build Ringfence with ROCm %d",
                        major, version / 100'000 % 100, runtime.dli_fname, RF_HIP_MAJOR, major);
    return false;
  }

  void* handle_ = nullptr;
  std::array<char, 1024> failure_{"libringfence is older than the drop-in; install both together"};
};

const Core& core() {
  static const Core loaded;
  return loaded;
}

}  // namespace

void* find_in_core(const char* name) noexcept { return core().find(name); }

const char* why_no_core() noexcept { return core().failure(); }

}  // namespace rf::compat
