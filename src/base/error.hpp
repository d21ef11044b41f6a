// The one exception type. api/ turns it into a result code and puts "rank N: " before its text.
#pragma once

#include <ringfence/ringfence.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace rf {

class Error : public std::runtime_error {
 public:
  Error(rfResult_t code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] rfResult_t code() const noexcept { return code_; }

 private:
  rfResult_t code_;
};

template <class... Args>
[[noreturn]] void fail(rfResult_t code, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(code, text(pattern, std::forward<Args>(args)...));
}

/// Throws rfSystemError: "`what` failed: " and the text of errno.
[[noreturn]] void fail_errno(std::string_view what);

/// The exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

}  // namespace rf
