#include "stages/puts.hpp"

#include <cstring>
#include <optional>

#include "stages/make_stage.hpp"

namespace rf::stages {
namespace {

/// Returns the signal's value, unless the rank has failed.
std::optional<uint32_t> put_on_cpu(const PutArguments& put) {
  if (put.bytes != 0) {
    const protocol::Part part = cpu::find_part(put.comm, put.window, put.peer);
    if (part.bytes == 0) return {};
    if (part.base == nullptr) {
      cpu::request_put(put, part);
    } else {
      std::memcpy(part.base + put.offset, put.source, put.bytes);
    }
  }
  return protocol::add_signal(put.comm, put.comm.links[put.peer], put.peer, put.counter);
}

}  // namespace

Stage put_signal(const rfDevComm& comm, const CheckedSpan& source, uint64_t source_locator,
                 const PutTarget& target) {
  constexpr uint64_t kBytesPerThread = 64;
  const PutArguments put{{},
                         comm,
                         source.data(),
                         source_locator,
                         source.size(),
                         target.window,
                         target.offset,
                         target.peer,
                         target.counter};
  const auto advance = [put, target,
                        sent = std::optional<uint32_t>()](cpu::Attempt& attempt) mutable {
    if (!sent) {
      if (sent = put_on_cpu(put); !sent) return;
      attempt.moved = true;
      cpu::ring(target.doorbell, true);
    }
    const protocol::Counter& counter = put.comm.links[put.peer].in[put.counter];
    attempt.done = !target.remote || protocol::has_reached(cpu::poll(&counter.flushed), *sent);
    if (!attempt.done) attempt.awaited.push_back(put.peer);
  };
  return {.launch = launcher(KernelName::Put, rfUint8,
                             target.remote ? 1 : put.bytes / kBytesPerThread, put),
          .advance = advance,
          .requests = target.remote};
}

Stage wait_signals(const rfDevComm& comm, std::span<const AwaitedSignals> waits) {
  WaitArguments given{{}, comm, static_cast<uint32_t>(waits.size()), {}};
  std::ranges::copy(waits, given.waits);
  const auto advance = [given, wanted = std::vector<uint32_t>()](cpu::Attempt& attempt) mutable {
    for (uint32_t i = 0; i < given.count; ++i) {
      const auto [peer, counter, count] = given.waits[i];
      if (wanted.size() == i) {
        wanted.push_back(protocol::tally_of(given.comm, peer, counter).awaited += count);
      }
      if (!protocol::has_reached(cpu::poll(&given.comm.links[peer].in[counter].arrived),
                                 wanted[i])) {
        attempt.awaited.push_back(peer);
      }
    }
    attempt.done = attempt.awaited.empty();
  };
  // The proxy keeps awake for it, as for requests.
  return {.launch = launcher(KernelName::Wait, rfUint8, 1, given),
          .advance = advance,
          .requests = true};
}

}  // namespace rf::stages
