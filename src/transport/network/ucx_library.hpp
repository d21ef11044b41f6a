// UCX, loaded on first use: a job on one node never gets its threads or hooks.
#pragma once

#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>

#include <memory>
#include <string>

namespace rf {

#define RF_UCX_FUNCTIONS(X)         \
  X(ucp_am_send_nbx)                \
  X(ucp_cleanup)                    \
  X(ucp_config_modify)              \
  X(ucp_config_read)                \
  X(ucp_config_release)             \
  X(ucp_context_print_info)         \
  X(ucp_ep_close_nbx)               \
  X(ucp_ep_create)                  \
  X(ucp_ep_flush_nbx)               \
  X(ucp_ep_rkey_unpack)             \
  X(ucp_get_nbx)                    \
  X(ucp_get_version_string)         \
  X(ucp_init_version)               \
  X(ucp_mem_map)                    \
  X(ucp_mem_unmap)                  \
  X(ucp_put_nbx)                    \
  X(ucp_rkey_buffer_release)        \
  X(ucp_rkey_destroy)               \
  X(ucp_rkey_pack)                  \
  X(ucp_request_check_status)       \
  X(ucp_request_free)               \
  X(ucp_worker_arm)                 \
  X(ucp_worker_create)              \
  X(ucp_worker_destroy)             \
  X(ucp_worker_get_address)         \
  X(ucp_worker_get_efd)             \
  X(ucp_worker_progress)            \
  X(ucp_worker_release_address)     \
  X(ucp_worker_set_am_recv_handler) \
  X(ucs_async_remove_handler)       \
  X(ucs_async_set_event_handler)    \
  X(ucs_status_string)

struct Ucx {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define RF_UCX_MEMBER(name) decltype(&::name) name = nullptr;
  RF_UCX_FUNCTIONS(RF_UCX_MEMBER)
#undef RF_UCX_MEMBER
};

/// Throws rfUnsupported, with the remedy, if UCX is missing or too old.
const Ucx& ucx();

/// While one exists UCX may have its thread, or hold its locks. A child that is forked then has
/// neither, and shares that thread's epoll set with its parent, so it loads another copy of UCX.
class UcxInUse {
 public:
  UcxInUse();
  UcxInUse(const UcxInUse&) = delete;
  UcxInUse& operator=(const UcxInUse&) = delete;
  ~UcxInUse();
};

/// Throws rfSystemError, naming the limit, unless UCX has room for `bytes` and that many
/// descriptors. Without them it aborts the process, or tries again for ever.
void require_room_for_ucx(size_t bytes, size_t descriptors);

/// While one exists, what UCX logs on this thread goes to Ringfence's log.
class UcxCall {
 public:
  UcxCall();
  UcxCall(const UcxCall&) = delete;
  UcxCall& operator=(const UcxCall&) = delete;
  ~UcxCall();
};

/// The status in words, with the error that UCX last logged on this thread, if any.
std::string describe_ucx_status(ucs_status_t status);
/// Throws rfSystemError unless `status` is success.
void check_ucx(ucs_status_t status, const char* what);

}  // namespace rf
