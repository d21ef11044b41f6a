// Direct, in peers' own buffers. Push suits GPUs, whose writes don't wait for the link. Pull suits
// CPUs, where a write to a peer's buffer would take the line out of that peer's cache.
#include "schedule/all_pairs.hpp"

namespace rf {
namespace {

Ref input_of(const AllPairs& node, int owner, int chunk) {
  return owner == node.rank ? input(chunk) : ref_to(Place::PeerInput, owner, chunk);
}

Ref output_of(const AllPairs& node, int owner, int chunk) {
  return owner == node.rank ? output(chunk) : ref_to(Place::PeerOutput, owner, chunk);
}

void also_write(Step& step, Place place, const std::vector<int>& peers, int chunk) {
  for (const int peer : peers) step.targets.push_back(ref_to(place, peer, chunk));
}

/// Writes `chunk` of the Output here and on `peers`.
Step write_all(Ref source, const std::vector<int>& peers, int chunk) {
  Step step{peers.empty() ? Action::Copy : Action::Spread, {source}, {output(chunk)}};
  also_write(step, Place::PeerOutput, peers, chunk);
  return step;
}

/// Chunk p of the Output is `chunk` of rank p's Input.
Step read_all(const AllPairs& node, int chunk) {
  Step step = pass_on(input(chunk), {output(node.rank)});
  for (const int peer : node.peers()) add_copy(step, input_of(node, peer, chunk), output(peer));
  return step;
}

Schedule all_reduce(const AllPairs& node, bool push) {
  Step sum = node.finish(Place::PeerInput, node.rank, output(node.rank));
  also_write(sum, push ? Place::PeerOutput : Place::Token, node.peers(), node.rank);
  if (push) return in_chunks(node.ranks, {sum});
  Step rest = copies(1);
  for (const int peer : node.peers()) add_copy(rest, output_of(node, peer, peer), output(peer));
  return in_chunks(node.ranks, {sum, rest});
}

Schedule broadcast(const AllPairs& node, bool push) {
  if (!push) return in_chunks(1, {pass_on(input_of(node, node.root, 0), {output(0)})});
  if (node.rank == node.root) return in_chunks(node.ranks - 1, {node.keep_all()});
  const int own = node.chunk_of(node.rank);
  return in_chunks(node.ranks - 1,
                   {write_all(input_of(node, node.root, own), node.workers(), own)});
}

Schedule reduce(const AllPairs& node, bool push) {
  const int workers = node.ranks - 1;
  if (node.rank == node.root) {
    if (workers == 1) return in_chunks(1, {node.finish(Place::PeerInput, 0, output(0))});
    return push ? in_chunks(workers, {}) : in_chunks(workers, {node.take_results(0)});
  }
  if (workers == 1) return in_chunks(1, {});
  // A worker has no Output for the root to read, so with Pull its result goes through the link.
  const int own = node.chunk_of(node.rank);
  const Ref result = push ? output_of(node, node.root, own) : message(node.root, own);
  return in_chunks(workers, {node.finish(Place::PeerInput, own, result)});
}

Step push_all_to_all(const AllPairs& node) {
  Step step = pass_on(input(node.rank), {output(node.rank)});
  for (const int peer : node.peers()) add_copy(step, input(peer), output_of(node, peer, node.rank));
  return step;
}

Schedule gather(const AllPairs& node, bool push) {
  if (push) return in_chunks(1, {pass_on(input(0), {output_of(node, node.root, node.rank)})});
  return node.rank == node.root ? in_chunks(1, {read_all(node, 0)}) : in_chunks(1, {});
}

}  // namespace

Schedule mapped_schedule(int ranks, const Shape& shape, int rank) {
  if (ranks == 1) return direct_schedule(ranks, shape, rank);
  const AllPairs node{ranks, rank, shape.root};
  const bool push = shape.reach == Reach::Push;
  switch (shape.collective) {
    case Collective::AllReduce:
      return all_reduce(node, push);
    case Collective::Broadcast:
      return broadcast(node, push);
    case Collective::Reduce:
      return reduce(node, push);
    case Collective::AllGather:
      return in_chunks(1, {push ? write_all(input(0), node.peers(), rank) : read_all(node, 0)});
    case Collective::ReduceScatter:
      return in_chunks(1, {node.finish(Place::PeerInput, rank, output(0))});
    case Collective::AlltoAll:
      return in_chunks(1, {push ? push_all_to_all(node) : read_all(node, rank)});
    case Collective::Gather:
      return gather(node, push);
    default:
      return in_chunks(1, {pass_on(input_of(node, node.root, rank), {output(0)})});
  }
}

}  // namespace rf
