// A call that runs as a row of stages and plain collectives, and the list in which it puts them.
#pragma once

#include <initializer_list>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "comm/request.hpp"
#include "executor/stage.hpp"

namespace rf {

class JobList {
 public:
  JobList(const Engine& its_engine, const Signature& its_signature, void* stream,
          std::vector<Job>& jobs)
      : engine(its_engine), signature(its_signature), stream_(stream), jobs_(jobs) {}

  /// Checks one of the user's buffers. It may overlap another only if both are read, or if it is
  /// the very same as `may_be`.
  CheckedSpan buffer(const char* argument, const void* pointer, uint64_t count, rfDataType_t type,
                     Use use, const CheckedSpan& may_be = {});

  /// The ranks compare their calls. A numbered call has this once, or a stage that does the same.
  void add_comparison();
  /// It counts as using all the buffers that have been checked.
  void add(Stage stage);
  /// A collective on the library's own memory. A stage must come just before it.
  void add(Stage before, Request request);

  const Engine& engine;
  const Signature signature;

 private:
  struct Buffer {
    const char* argument;
    CheckedSpan span;
    Use use;
  };

  void* stream_;
  std::vector<Job>& jobs_;
  std::vector<Buffer> buffers_;
};

/// Both methods throw what is wrong with the call. The rank's device is current.
class Composite {
 public:
  [[nodiscard]] virtual Signature signature(const Engine& engine) const = 0;
  /// Adds at least one job.
  virtual void plan(JobList& jobs) const = 0;

 protected:
  ~Composite() = default;
};

/// Makes a Composite of a plain struct that has those two methods.
template <class Arguments>
class CompositeOf final : public Composite {
 public:
  explicit CompositeOf(const Arguments& arguments) : arguments_(arguments) {}
  [[nodiscard]] Signature signature(const Engine& engine) const override {
    return arguments_.signature(engine);
  }
  void plan(JobList& jobs) const override { arguments_.plan(jobs); }

 private:
  Arguments arguments_;
};

/// Throws unless `type` is among `allowed`.
void require_type(const char* argument, rfDataType_t type,
                  std::initializer_list<rfDataType_t> allowed);

/// Throws unless `value` is from `least` to `most`.
template <class Number>
void require_range(const char* argument, Number value, int64_t least, int64_t most) {
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
    fail(rfInvalidArgument, "{} is {}; use {} to {}", argument, value, least, most);
  }
}

}  // namespace rf
