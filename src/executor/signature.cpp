#include "executor/signature.hpp"

#include "base/text.hpp"

namespace rf {
namespace {

/// Empty if the name says it all.
std::string arguments_of(const Signature& call, int other_end) {
  const Collective collective = call.collective();
  const std::string elements = text("{} x {}", call.count, name(call.type()));
  switch (collective) {
    case Collective::Barrier:
      return {};
    case Collective::AlltoAllv:
      return name(call.type());
    case Collective::Send:
    case Collective::PutSignal:
      return text("{}, to rank {}", elements, other_end);
    case Collective::Recv:
      return text("{}, from rank {}", elements, other_end);
    case Collective::Signal:
      return text("to rank {}", other_end);
    case Collective::WaitSignal:
      return text("from rank {}", other_end);
    case Collective::AllReduceRmsNorm:
      return text("{} x {} x {}", call.rows(), call.hidden(), name(call.type()));
    case Collective::AllReduceQuantized:
      return text("{}, {}, {} bits", elements, name(call.op()), call.root());
    case Collective::Dispatch:
    case Collective::Combine:
      return text("{}, on the experts of window {}", name(call.type()), call.root());
    default:
      return elements + (reduces(collective) ? text(", {}", name(call.op())) : "") +
             (has_root(collective) ? text(", root {}", call.root()) : "");
  }
}

}  // namespace

std::string describe(const Signature& call, uint64_t number, int other_end) {
  const Collective collective = call.collective();
  const bool numbered =
      number != 0 && collective != Collective::Send && collective != Collective::Recv;
  const std::string arguments = arguments_of(call, other_end);
  return name(collective) + (numbered ? text(" #{}", number) : "") +
         (arguments.empty() ? "" : text(" ({})", arguments));
}

std::string describe_mismatch(uint64_t number, int rank, const Signature& mine, int peer,
                              const Signature& theirs) {
  const std::string ours = describe(mine, number, peer);
  const std::string others = describe(theirs, number, rank);
  const bool in_config = mine.collective() == Collective::AllReduceRmsNorm && ours == others;
  return text("{} doesn't match rank {}'s {}{}", ours, peer, others,
              in_config ? ": epsilon or bias differs" : "");
}

}  // namespace rf
