#include "comm/composite.hpp"

#include <algorithm>

namespace rf {

CheckedSpan JobList::buffer(const char* argument, const void* pointer, uint64_t count,
                            rfDataType_t type, Use use, const CheckedSpan& may_be) {
  const CheckedSpan span =
      check_buffer(engine, argument, pointer, checked_bytes("a count", count, type), type, use);
  const auto same = [](const CheckedSpan& a, const CheckedSpan& b) {
    return a.data() == b.data() && a.size() == b.size();
  };
  for (bool excused = false; const Buffer& other : buffers_) {
    if ((use == Use::Read && other.use == Use::Read) || !overlap(span, other.span)) continue;
    if (same(span, may_be) && same(span, other.span) && !std::exchange(excused, true)) continue;
    fail(rfInvalidBuffer, "{} and {} overlap: the second starts {} bytes after the first",
         other.argument, argument, span.data() - other.span.data());
  }
  buffers_.push_back({argument, span, use});
  return span;
}

void JobList::add_comparison() {
  Job& job = jobs_.emplace_back();
  job.signature = signature;
  job.stream = stream_;
}

void JobList::add(Stage stage) {
  for (const Buffer& each : buffers_) {
    (each.use == Use::Read ? stage.reads : stage.writes).push_back(each.span);
  }
  Job& job = jobs_.emplace_back();
  job.signature = signature;
  job.stream = stream_;
  job.by_all_ranks = false;
  job.stage = std::make_shared<Stage>(std::move(stage));
}

void JobList::add(Stage before, Request request) {
  before.header_follows = true;
  add(std::move(before));
  request.stream = stream_;
  Job job;
  std::vector<Job> parts;
  job.signature = signature_of(request, engine, {});
  make_job(request, engine, {}, job, parts);
  jobs_.push_back(std::move(job));
  std::ranges::move(parts, std::back_inserter(jobs_));
}

void require_type(const char* argument, rfDataType_t type,
                  std::initializer_list<rfDataType_t> allowed) {
  if (std::ranges::count(allowed, type) != 0) return;
  std::string names;
  for (const rfDataType_t each : allowed)
    names += text("{}{}", names.empty() ? "" : ", ", name(each));
  fail(rfInvalidArgument, "{} is {}; use one of {}", argument, name(type), names);
}

}  // namespace rf
