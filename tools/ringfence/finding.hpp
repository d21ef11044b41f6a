// What one of `ringfence doctor`'s checks found.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

namespace rf::cli {

enum class Status : uint8_t {
  Ok,
  Note,     ///< worth knowing, and often as intended
  Warning,  ///< works, but slowly, or may not always
  Error,    ///< doesn't work
};

struct Bandwidth {
  double measured_gbps = 0;
  double expected_gbps = 0;
};

struct Finding {
  Status status = Status::Ok;
  std::string check;  ///< a stable name, listed in docs/doctor.md
  std::string summary;
  std::string remedy;  ///< empty only if all is well
  std::optional<Bandwidth> bandwidth;
};

/// Takes findings as they come, so that a check that hangs the machine shows where it did.
class Findings {
 public:
  explicit Findings(std::function<void(const Finding&)> sink) : sink_(std::move(sink)) {}

  void add(const Finding& finding) const { sink_(finding); }
  void ok(const char* check, const std::string& summary) const {
    problem(Status::Ok, check, summary, "");
  }
  void problem(Status status, const char* check, const std::string& summary,
               const std::string& remedy) const {
    add({status, check, summary, remedy, std::nullopt});
  }

 private:
  std::function<void(const Finding&)> sink_;
};

}  // namespace rf::cli
