// Direct, through links: a chunk goes straight to the rank that adds it up or needs it.
// A step trails its messages by a pipeline step, so in a long call they are there before it looks.
#include "schedule/all_pairs.hpp"

namespace rf {
namespace {

/// Sends chunk p of the Input to each peer p.
Step deal(const AllPairs& node) {
  Step step = copies();
  for (const int peer : node.peers()) add_copy(step, input(peer), message(peer, peer));
  return step;
}

/// Takes chunk p of the Output from each peer p.
Step take(const AllPairs& node, uint32_t lag) {
  Step step = copies(lag);
  for (const int peer : node.peers()) add_copy(step, message(peer, peer), output(peer));
  return step;
}

/// Sends each worker its chunk of the Input.
Step deal_to_workers(const AllPairs& node) {
  Step step = copies();
  for (const int peer : node.workers()) {
    add_copy(step, input(node.chunk_of(peer)), message(peer, node.chunk_of(peer)));
  }
  return step;
}

std::vector<Ref> messages(const std::vector<int>& peers, int chunk) {
  std::vector<Ref> refs;
  refs.reserve(peers.size() + 1);
  for (const int peer : peers) refs.push_back(message(peer, chunk));
  return refs;
}

Step share(Ref source, const std::vector<int>& peers, int chunk) {
  std::vector<Ref> targets = messages(peers, chunk);
  targets.push_back(output(chunk));
  return pass_on(source, std::move(targets));
}

Schedule all_reduce(const AllPairs& node) {
  Step sum = node.finish(Place::Link, node.rank, output(node.rank), 1);
  for (const int peer : node.peers()) sum.targets.push_back(message(peer, node.rank));
  return in_chunks(node.ranks, {deal(node), sum, take(node, 2)});
}

// In place, the second step overwrites what the first reads, and no message lies between them.
// This is the one schedule that needs the executor to keep that order itself.
Schedule eager_all_reduce(const AllPairs& node) {
  return in_chunks(
      1, {pass_on(input(0), messages(node.peers(), 0)), node.finish(Place::Link, 0, output(0), 1)});
}

Schedule broadcast(const AllPairs& node) {
  if (node.rank == node.root) {
    return in_chunks(node.ranks - 1, {deal_to_workers(node), node.keep_all()});
  }
  const int own = node.chunk_of(node.rank);
  return in_chunks(node.ranks - 1,
                   {share(message(node.root, own), node.workers(), own), node.take_results(1)});
}

Schedule eager_broadcast(const AllPairs& node) {
  if (node.rank == node.root) return in_chunks(1, {share(input(0), node.peers(), 0)});
  return in_chunks(1, {pass_on(message(node.root, 0), {output(0)})});
}

Schedule reduce(const AllPairs& node) {
  if (node.rank == node.root) {
    return in_chunks(node.ranks - 1, {deal_to_workers(node), node.take_results(2)});
  }
  const int own = node.chunk_of(node.rank);
  return in_chunks(node.ranks - 1, {deal_to_workers(node),
                                    node.finish(Place::Link, own, message(node.root, own), 1)});
}

Schedule eager_reduce(const AllPairs& node) {
  if (node.rank == node.root) return in_chunks(1, {node.finish(Place::Link, 0, output(0))});
  return in_chunks(1, {pass_on(input(0), {message(node.root, 0)})});
}

Schedule all_to_all(const AllPairs& node) {
  Step sends = deal(node);
  add_copy(sends, input(node.rank), output(node.rank));
  Step receives = copies(1);
  for (const int peer : node.peers()) add_copy(receives, message(peer, node.rank), output(peer));
  return in_chunks(1, {sends, receives});
}

Step gather(const AllPairs& node) {
  if (node.rank != node.root) return pass_on(input(0), {message(node.root, node.rank)});
  Step step = take(node, 0);
  add_copy(step, input(0), output(node.rank));
  return step;
}

Step scatter(const AllPairs& node) {
  if (node.rank != node.root) return pass_on(message(node.root, node.rank), {output(0)});
  Step step = deal(node);
  add_copy(step, input(node.rank), output(0));
  return step;
}

}  // namespace

Schedule direct_schedule(int ranks, const Shape& shape, int rank) {
  const AllPairs node{ranks, rank, shape.root};
  if (ranks == 1) {
    return in_chunks(1, {reduces(shape.collective) ? node.finish(Place::Link, 0, output(0))
                                                   : pass_on(input(0), {output(0)})});
  }
  // A single worker has nobody to share the root's load with.
  const bool from_root = shape.eager || ranks == 2;
  switch (shape.collective) {
    case Collective::AllReduce:
      return shape.eager ? eager_all_reduce(node) : all_reduce(node);
    case Collective::Broadcast:
      return from_root ? eager_broadcast(node) : broadcast(node);
    case Collective::Reduce:
      return from_root ? eager_reduce(node) : reduce(node);
    case Collective::AllGather:
      return in_chunks(1, {share(input(0), node.peers(), rank), take(node, 1)});
    case Collective::ReduceScatter:
      return in_chunks(1, {deal(node), node.finish(Place::Link, rank, output(0), 1)});
    case Collective::AlltoAll:
      return all_to_all(node);
    case Collective::Gather:
      return in_chunks(1, {gather(node)});
    default:
      return in_chunks(1, {scatter(node)});
  }
}

}  // namespace rf
