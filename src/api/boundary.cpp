#include "api/boundary.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "base/log.hpp"
#include "base/sized.hpp"
#include "comm/engine.hpp"
#include "platform/gpu.hpp"

namespace rf {
namespace {

constexpr int kMaxGroupDepth = 1024;

thread_local std::string latest_error;
thread_local int group_depth = 0;
thread_local std::unique_ptr<Group> group;

/// "AllReduce 4096 bytes, communicator 5f3a09c1d2e4b687 rank 1". The size is that of the count.
std::string profiler_label(const Communicator& comm, const Request& request) {
  const Mesh& mesh = comm.engine().mesh();
  uint64_t count = request.count;
  if (const size_t* counts = request.send_parts.counts) {
    count = std::reduce(counts, counts + mesh.ranks());
  }
  return text("{} {} bytes, communicator {:016x} rank {}", name(request.collective),
              count * size_of(request.type), mesh.id(), mesh.rank());
}

}  // namespace

rfResult_t submit(rfComm_t handle, const Request& request) {
  return guarded([&] {
    std::shared_ptr<Communicator> comm;
    try {
      comm = find_communicator(handle);
      std::optional<gpu::ProfilerRange> range;
      if (gpu::profiler_attached()) range.emplace(profiler_label(*comm, request));
      open_group() != nullptr ? group->add(comm, request) : call_now(comm, request);
    } catch (...) {
      const RankError error = current_rank_error(comm ? comm->health().rank() : -1);
      if (open_group() != nullptr) group->add_error(error);
      throw RankError(error);
    }
  });
}

rfResult_t keep_current_error(int rank) noexcept {
  try {
    const RankError error = current_rank_error(rank);
    latest_error = error.what();
    log(rfLogInfo, "{}", latest_error);
    return error.code();
  } catch (...) {
    return rfSystemError;  // no memory even for the text
  }
}

const std::string& last_error() { return latest_error; }

Group* open_group() { return group_depth == 0 ? nullptr : group.get(); }

void run_with_peers(const std::shared_ptr<Communicator>& comm, std::function<void()> work) {
  if (open_group() == nullptr) return work();
  open_group()->add_thread("rf-group", [comm, work = std::move(work)] {
    try {
      const gpu::DeviceScope scope(comm->device());
      work();
    } catch (...) {
      throw current_rank_error(comm->health().rank());
    }
  });
}

void copy_sized(void* to, const void* from, size_t from_size, const char* argument) {
  const size_t size = required(static_cast<const size_t*>(to), argument);
  if (size <= sizeof size || size > kMaxStructSize) {
    fail(rfInvalidArgument, "{}->size is {}; set it to the size of the struct", argument, size);
  }
  std::memset(to, 0, size);
  std::memcpy(to, from, std::min(size, from_size));
  std::memcpy(to, &size, sizeof size);
}

}  // namespace rf

using namespace rf;  // NOLINT(google-build-using-namespace): what follows is the C API

rfResult_t rfGroupStart() {
  return guarded([] {
    if (group_depth == kMaxGroupDepth)
      fail(rfInvalidUsage, "groups may nest {} deep", kMaxGroupDepth);
    if (group_depth == 0) group = std::make_unique<Group>();
    ++group_depth;
  });
}

rfResult_t rfGroupEnd() {
  return guarded([] {
    if (group_depth == 0) fail(rfInvalidUsage, "rfGroupEnd has no rfGroupStart on this thread");
    if (--group_depth != 0) return;
    std::optional<gpu::ProfilerRange> range;  // the launches of its calls lie in this one
    if (gpu::profiler_attached()) range.emplace("GroupEnd");
    std::exchange(group, nullptr)->run();
  });
}

rfResult_t rfGroupSimulateEnd(double* seconds) {
  return guarded([&] {
    if (group_depth == 0) {
      fail(rfInvalidUsage, "rfGroupSimulateEnd has no rfGroupStart on this thread");
    }
    if (--group_depth != 0) {
      fail(rfInvalidUsage, "only the outermost group can be simulated; its end runs these calls");
    }
    const double microseconds = std::exchange(group, nullptr)->simulate();
    required(seconds, "seconds") = microseconds / 1e6;
  });
}
