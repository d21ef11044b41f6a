#include "transport/network/ucx_library.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <clocale>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "bootstrap/process.hpp"
#include "transport/network/support.hpp"

namespace rf {
namespace {

// UCX's log handlers, whose header isn't installed everywhere.
constexpr int kUcxErrorLevel = 1;
constexpr int kStopLogging = 0;
constexpr int kContinueLogging = 1;
using UcxLogHandler = int (*)(const char* file, unsigned line, const char* function, int level,
                              const void* component, const char* pattern, va_list arguments);

// For its libraries, their modules and what those link, with room to spare.
constexpr size_t kLoadingBytes = size_t{16} << 20;
constexpr size_t kLoadingDescriptors = 4;

/// A copy of UCX in this process.
struct Loaded {
  Ucx functions;
  /// That of its own C library, if it has one.
  decltype(&::uselocale) use_locale = nullptr;
  const Loaded* inherited = nullptr;  ///< the one before, which must not be used or freed
};

std::mutex loading;
const Loaded* latest = nullptr;  ///< guarded by `loading`
/// Released once it is whole, which pairs with the load in `loaded`.
std::atomic<const Loaded*> usable{nullptr};
std::atomic<int> users{0};
bool spoiled_by_fork = false;  ///< written only in a new child, which has one thread

thread_local int calls_on_this_thread = 0;
thread_local std::array<char, 256> last_ucx_error{};

// Both are set before UCX can call back, and order nothing else, so they are relaxed.
std::atomic<bool> sole_user{false};  ///< nobody, such as MPI, had loaded UCX before
std::atomic<void (*)()> pop_log_handler{nullptr};

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

int take_log_line(const char* /*file*/, unsigned /*line*/, const char* /*function*/, int level,
                  const void* /*component*/, const char* pattern, va_list arguments) {
  if (calls_on_this_thread == 0 && !sole_user.load(std::memory_order_relaxed)) {
    return kContinueLogging;
  }
  std::array<char, 256> line{};
  (void)std::vsnprintf(line.data(), line.size(), pattern, arguments);
  if (level <= kUcxErrorLevel) last_ucx_error = line;
  try {
    log(rfLogInfo, "UCX: {}", line.data());
  } catch (...) {
    return kContinueLogging;
  }
  return kStopLogging;
}

[[gnu::destructor]] void stop_taking_log_lines() {
  if (const auto pop = pop_log_handler.load(std::memory_order_relaxed)) pop();
}

template <class Function>
Function find_function(void* library, const char* name) {
  return reinterpret_cast<Function>(::dlsym(library, name));
}

std::vector<char*>& new_kept_list() {
  static auto* const kept = new std::list<std::vector<char*>>;
  return kept->emplace_back();
}

/// Adds, while it exists, the variables that UCX reads only as it is loaded. It swaps the whole
/// environment, because setenv may free memory that another thread's getenv is reading.
class LoadingEnvironment {
 public:
  LoadingEnvironment() : original_(environ) {
    for (char** entry = original_; entry != nullptr && *entry != nullptr; ++entry) {
      extended_.push_back(*entry);
    }
    for (const std::string_view entry : kAdded) {
      const std::string name(entry.substr(0, entry.find('=')));
      if (!is_set(name.c_str())) extended_.push_back(const_cast<char*>(entry.data()));
    }
    extended_.push_back(nullptr);
    // Pairs with the dependent loads in other threads' getenv.
    std::atomic_ref(environ).store(extended_.data(), std::memory_order_release);
  }
  LoadingEnvironment(const LoadingEnvironment&) = delete;
  LoadingEnvironment& operator=(const LoadingEnvironment&) = delete;
  ~LoadingEnvironment() {
    char** expected = extended_.data();
    std::atomic_ref(environ).compare_exchange_strong(expected, original_);
  }

 private:
  static constexpr std::array<std::string_view, 3> kAdded{
      // The default rewrites the code of mmap and others, under threads that may be running it,
      // and with `reloc` UCX 1.13 hangs as it installs the hooks.
      "UCX_MEM_MMAP_HOOK_MODE=none",
      // SIGSEGV, SIGHUP and the rest are the application's.
      "UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0"};

  char** original_;
  /// Never freed: another thread may still be reading it.
  std::vector<char*>& extended_ = new_kept_list();
};

void* open_library() {
  require_room_for_ucx(kLoadingBytes, kLoadingDescriptors);
  const bool shared =
      !spoiled_by_fork && ::dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) != nullptr;
  std::optional<LoadingEnvironment> environment;
  if (!shared) environment.emplace();
  for (const char* path : {"libucp.so.0", RF_UCP_FOLDER "/libucp.so.0"}) {
    void* library =
        spoiled_by_fork ? ::dlmopen(LM_ID_NEWLM, path, RTLD_NOW) : ::dlopen(path, RTLD_NOW);
    if (library == nullptr) continue;
    sole_user.store(!shared, std::memory_order_relaxed);
    return library;
  }
  if (spoiled_by_fork) {
    fail(rfUnsupported,
         "this process was forked while UCX was in use, and cannot load it again ({}); start it "
         "with exec instead",
         ::dlerror());
  }
  fail(rfUnsupported,
       "several nodes need UCX, which cannot be loaded ({}); install it (libucx0), or add its "
       "folder to LD_LIBRARY_PATH",
       ::dlerror());
}

Loaded load_ucx() {
  void* library = open_library();
  Ucx functions;
#define RF_UCX_LOAD(name)                                                        \
  functions.name = find_function<decltype(functions.name)>(library, #name);      \
  if (functions.name == nullptr) {                                               \
    fail(rfUnsupported, "this UCX has no {}; install UCX 1.13 or later", #name); \
  }
  RF_UCX_FUNCTIONS(RF_UCX_LOAD)
#undef RF_UCX_LOAD
  const auto push = find_function<void (*)(UcxLogHandler)>(library, "ucs_log_push_handler");
  const auto pop = find_function<void (*)()>(library, "ucs_log_pop_handler");
  if (!is_set("UCX_LOG_LEVEL") && push != nullptr && pop != nullptr) {
    push(take_log_line);
    pop_log_handler.store(pop, std::memory_order_relaxed);
  }
  return {functions,
          spoiled_by_fork ? find_function<decltype(&::uselocale)>(library, "uselocale") : nullptr,
          latest};
}

void after_fork_in_child() {
  if (users.exchange(0) == 0) return;
  spoiled_by_fork = true;
  usable.store(nullptr, std::memory_order_relaxed);
  std::construct_at(&loading);  // whoever held it isn't here
}

[[gnu::constructor]] void watch_for_forks() {
  ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
}

const Loaded& loaded() {
  if (const Loaded* known = usable.load(std::memory_order_acquire)) return *known;
  const UcxInUse in_use;
  const std::scoped_lock lock(loading);
  if (usable.load(std::memory_order_relaxed) == nullptr) {
    latest = new Loaded(load_ucx());
    usable.store(latest, std::memory_order_release);
  }
  return *latest;
}

}  // namespace

const Ucx& ucx() { return loaded().functions; }

UcxInUse::UcxInUse() { ++users; }

UcxInUse::~UcxInUse() { --users; }

void require_room_for_ucx(size_t bytes, size_t descriptors) {
  require_descriptors("UCX", descriptors);
  require_memory("finding room for UCX", bytes);
}

UcxCall::UcxCall() {
  // A second C library knows nothing of this thread, and its isdigit would follow a null pointer.
  if (const auto use_locale = loaded().use_locale) use_locale(LC_GLOBAL_LOCALE);
  if (calls_on_this_thread++ == 0) last_ucx_error[0] = '\0';
}

UcxCall::~UcxCall() { --calls_on_this_thread; }

std::string describe_ucx_status(ucs_status_t status) {
  const std::string words = ucx().ucs_status_string(status);
  return last_ucx_error[0] == '\0' ? words : text("{} ({})", words, last_ucx_error.data());
}

void check_ucx(ucs_status_t status, const char* what) {
  if (status != UCS_OK) fail(rfSystemError, "UCX cannot {}: {}", what, describe_ucx_status(status));
}

std::string ucx_version() { return ucx().ucp_get_version_string(); }

}  // namespace rf
