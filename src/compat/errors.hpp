// Ringfence's results and messages, in NCCL's conventions.
#pragma once

#include <ringfence/ringfence.h>

#include <initializer_list>
#include <string_view>

#include "compat/abi.hpp"

namespace rf::compat {

bool has_failed(rfComm_t comm) noexcept;

inline rfResult_t get_info(rfComm_t comm, rfCommInfo_t& info) noexcept {
  info.size = sizeof info;
  return rfCommGetInfo(comm, &info);
}

/// Translates a result that isn't success, and keeps its message for ncclGetLastError. The message
/// is that of `comm`, or without one this thread's latest.
Result translate(rfResult_t result, rfComm_t comm) noexcept;

inline Result forward(rfResult_t result, rfComm_t comm = nullptr) noexcept {
  return result == rfSuccess ? Result::Success : translate(result, comm);
}

inline constexpr std::string_view kNoMemory = "out of host memory";

/// An error of the drop-in's own. The parts are joined into its message.
Result refuse(Result result, std::initializer_list<std::string_view> parts) noexcept;

}  // namespace rf::compat
