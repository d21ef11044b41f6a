#include "comm/dependencies.hpp"

#include <algorithm>
#include <utility>

#include "executor/stage.hpp"

namespace rf {
namespace {

struct Access {
  uintptr_t begin;
  uintptr_t end;
  size_t job;
  bool writes;
};

std::vector<Access> accesses_of(std::span<const GroupedJob> jobs) {
  std::vector<Access> accesses;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto add = [&](const CheckedSpan& buffer, bool writes) {
      const auto begin = reinterpret_cast<uintptr_t>(buffer.data());
      if (buffer.size() != 0) accesses.push_back({begin, begin + buffer.size(), i, writes});
    };
    const Job& job = *jobs[i].job;
    add(job.input, false);
    add(job.scalar_in_memory, false);
    add(job.output, true);
    if (job.stage) {
      for (const CheckedSpan& buffer : job.stage->reads) add(buffer, false);
      for (const CheckedSpan& buffer : job.stage->writes) add(buffer, true);
    }
    for (const Transfers& transfers : job.peer_queues) {
      for (const Transfer& transfer : transfers) {
        add(transfer.buffer, !transfer.sends());
        add(transfer.target, true);
      }
    }
  }
  return accesses;
}

}  // namespace

std::vector<size_t> find_dependencies(std::span<const GroupedJob> jobs) {
  std::vector<size_t> needs(jobs.size());
  std::vector<Access> accesses = accesses_of(jobs);
  std::ranges::sort(accesses, {}, &Access::begin);
  for (auto first = accesses.begin(); first != accesses.end();) {
    auto last = first;
    for (uintptr_t end = first->end; last != accesses.end() && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    const std::span chain(std::exchange(first, last), last);
    if (std::ranges::none_of(chain, &Access::writes)) continue;
    std::ranges::sort(chain, {}, &Access::job);
    for (size_t i = 1, others = 0; i < chain.size(); ++i) {
      const size_t before = chain[i - 1].job;
      if (jobs[before].communicator != jobs[chain[i].job].communicator) others = before + 1;
      needs[chain[i].job] = std::max(needs[chain[i].job], others);
    }
  }
  for (size_t i = 1, others = 0, stages = 0; i < jobs.size(); ++i) {
    if (jobs[i - 1].job->stage) stages = i;
    if (jobs[i - 1].communicator != jobs[i].communicator) {
      others = i;
      needs[i] = std::max(needs[i], stages);
    }
    if (jobs[i].job->stage) needs[i] = std::max(needs[i], others);
  }
  return needs;
}

}  // namespace rf
