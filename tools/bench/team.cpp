#include "team.hpp"

#include <cerrno>
#include <cstdio>

#include "base/error.hpp"
#include "options.hpp"

namespace rf::bench {

Failure current_failure() {
  try {
    throw;
  } catch (const Stopped&) {
    return {kFailed, "", true};
  } catch (const UsageError& error) {
    return {kBadUsage, error.what()};
  } catch (...) {
    const Error error = current_error();
    return {kFailed, error.what(), error.code() == rfRemoteError};
  }
}

void print_failure(const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, message.c_str());
}

}  // namespace rf::bench
