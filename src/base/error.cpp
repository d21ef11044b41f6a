#include "base/error.hpp"

#include <cerrno>
#include <new>
#include <system_error>

#include "base/limits.hpp"

namespace rf {

void fail_errno(std::string_view what) {
  const int cause = errno;
  fail(rfSystemError, "{} failed: {}", what, errno_text(cause));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {rfSystemError, "out of host memory" + memory_limit_advice()};
  } catch (const std::system_error& error) {
    return {rfSystemError, error.what()};
  } catch (const std::exception& error) {
    return {rfInternalError, error.what()};
  } catch (...) {
    return {rfInternalError, "unknown exception"};
  }
}

}  // namespace rf
