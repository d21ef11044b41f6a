#include "comm/put_calls.hpp"

#include "comm/engine.hpp"
#include "stages/puts.hpp"

namespace rf {
namespace {

constexpr int kMostWaitDescs = 65536;

void check_signal(const Engine& engine, int peer, int signal, int context) {
  require_range("peer", peer, 0, engine.placement().ranks - 1);
  require_range("sigIdx", signal, 0, RF_SIGNALS - 1);
  if (context != 0) fail(rfInvalidArgument, "ctx is {}; use 0", context);
}

}  // namespace

Signature PutCall::signature(const Engine& engine) const {
  check_signal(engine, peer, signal, context);
  if (flags != 0) fail(rfInvalidArgument, "flags is {}; use 0", flags);
  check_type(type);
  checked_bytes("count", count, type);
  return Signature::of(collective, count, type, Op::Sum, peer);
}

void PutCall::plan(JobList& jobs) const {
  const Engine& engine = jobs.engine;
  const Links& links = engine.links();
  const int link = links.local_link_to(peer);
  const bool near = link >= 0;
  const stages::PutTarget target{
      peer,   static_cast<uint32_t>(signal),         window,
      offset, !near && peer != engine.mesh().rank(), near ? links.peer_doorbell(link) : nullptr};
  const CheckedSpan from = jobs.buffer("localbuff", source, count, type, Use::Read);
  uint64_t locator = 0;
  if (collective == Collective::PutSignal) {
    engine.symmetric().kind_of(window);
    const SymmetricWindows::Part part = engine.symmetric().reach(window, peer);
    if (offset > part.bytes || from.size() > part.bytes - offset) {
      fail(rfInvalidBuffer,
           "{} bytes at offset {} are out of range: rank {}'s part of window {} ends at {}",
           from.size(), offset, peer, window_number(window), part.bytes);
    }
    if (peer == engine.mesh().rank())
      jobs.buffer("the window's range", part.base + offset, from.size(), rfUint8, Use::Write);
    const bool travels = target.remote && count != 0;
    locator = travels ? engine.symmetric().locate(from) : 0;
    if (travels && locator == 0) {
      fail(rfInvalidBuffer, "rank {} is on another node, so localbuff must lie in a window too",
           peer);
    }
  }
  jobs.add(stages::put_signal(engine.tables().connect(peer), from, locator, target));
}

Signature WaitCall::signature(const Engine& engine) const {
  require_range("nDesc", count, 0, kMostWaitDescs);
  if (count != 0 && waits == nullptr) fail(rfInvalidArgument, "signalDescs is null");
  for (const rfWaitSignalDesc_t& wait : std::span(waits, count)) {
    check_signal(engine, wait.peer, wait.sigIdx, wait.ctx);
    require_range("opCnt", wait.opCnt, 0, ringfence::detail::kMostAwaited);
  }
  return Signature::of(Collective::WaitSignal, count, rfUint8, Op::Sum,
                       count != 0 ? waits[0].peer : engine.mesh().rank());
}

void WaitCall::plan(JobList& jobs) const {
  std::vector<stages::AwaitedSignals> awaited;
  for (const rfWaitSignalDesc_t& wait : std::span(waits, count)) {
    awaited.push_back(
        {wait.peer, static_cast<uint32_t>(wait.sigIdx), static_cast<uint32_t>(wait.opCnt)});
  }
  for (Stage& stage : stages_to_await(jobs.engine, awaited)) jobs.add(std::move(stage));
}

std::vector<Stage> stages_to_await(const Engine& engine,
                                   std::span<const stages::AwaitedSignals> waits) {
  for (const stages::AwaitedSignals& wait : waits) engine.tables().connect(wait.peer);
  std::vector<Stage> all;
  do {
    const size_t some = std::min<size_t>(waits.size(), stages::WaitArguments::kMostWaits);
    all.push_back(stages::wait_signals(engine.tables().handle(), waits.first(some)));
    waits = waits.subspan(some);
  } while (!waits.empty());
  return all;
}

}  // namespace rf
