// Checks the code and the text of an Error.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "base/error.hpp"

namespace rf::test {

inline testing::AssertionResult throws(rfResult_t code, std::string_view words,
                                       const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool says = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(error.code() == code && says)
           << "code " << error.code() << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace rf::test
