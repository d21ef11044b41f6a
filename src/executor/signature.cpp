#include "executor/signature.hpp"

#include "base/text.hpp"

namespace rf {

std::string describe(const Signature& call, uint64_t number, int other_end) {
  const Collective collective = call.collective();
  const std::string elements = text("{} x {}", call.count, name(call.type()));
  if (collective == Collective::Send || collective == Collective::Recv) {
    return text("{} ({}, {} rank {})", name(collective), elements,
                collective == Collective::Send ? "to" : "from", other_end);
  }
  std::string described(name(collective));
  if (number != 0) described += text(" #{}", number);
  if (collective == Collective::Barrier) return described;
  described += " (";
  described += collective == Collective::AlltoAllv ? name(call.type()) : elements;
  if (reduces(collective)) described += text(", {}", name(call.op()));
  if (has_root(collective)) described += text(", root {}", call.root());
  return described + ")";
}

std::string describe_mismatch(uint64_t number, int rank, const Signature& mine, int peer,
                              const Signature& theirs) {
  return text("{} doesn't match rank {}'s {}", describe(mine, number, peer), peer,
              describe(theirs, number, rank));
}

}  // namespace rf
