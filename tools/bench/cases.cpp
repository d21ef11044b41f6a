#include "cases.hpp"

#include <algorithm>

namespace rf::bench {
namespace {

template <class... Operations>
bool is_any(Operation operation, Operations... operations) {
  return ((operation == operations) || ...);
}

}  // namespace

using enum Operation;

bool Case::reduces() const { return is_any(operation, AllReduce, Reduce, ReduceScatter); }

bool Case::has_root() const { return is_any(operation, Broadcast, Reduce, Gather, Scatter); }

bool Case::can_be_in_place() const {
  return !is_any(operation, AlltoAll, AlltoAllv, SendRecv, Barrier);
}

int Shape::send_parts() const {
  return is_any(what.operation, ReduceScatter, AlltoAll, AlltoAllv, Scatter) ? ranks : 1;
}

int Shape::recv_parts() const {
  return is_any(what.operation, AllGather, AlltoAll, AlltoAllv, Gather) ? ranks : 1;
}

bool Shape::has_input(int rank) const {
  return !is_any(what.operation, Broadcast, Scatter) || rank == what.root;
}

bool Shape::has_output(int rank) const {
  return !is_any(what.operation, Reduce, Gather) || rank == what.root;
}

size_t Shape::bytes() const {
  size_t total = 0;
  for (const Shape& call : calls()) total += call.part_bytes();
  return total * std::max(send_parts(), recv_parts());
}

size_t Shape::skew_of(int rank, bool receives) const {
  if (skew == 0) return 0;
  const size_t size = size_of(what.type);
  const uint64_t turn = (skew >> 8) + static_cast<uint64_t>(rank) + (receives ? 1 : 0);
  return (1 + turn % (kMostSkew / size - 1)) * size;
}

size_t Shape::stride() const {
  if (what.kind == nullptr) return bytes();
  constexpr size_t kAllocatorAlignment = 512;
  return round_up(calls().back().offset + calls().back().bytes() + (skew != 0 ? kMostSkew : 0),
                  kAllocatorAlignment);
}

double Shape::bus_factor() const {
  if (is_any(what.operation, Broadcast, Reduce, SendRecv)) return 1;
  return (what.operation == AllReduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

double Shape::floor_bytes() const {
  double parts = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    if (has_input(rank)) parts += send_parts();
    if (has_output(rank)) parts += recv_parts();
  }
  if (what.in_place) {
    // A part that is already where it belongs isn't written, nor read unless a peer needs it.
    if (what.operation == Broadcast) parts -= 1;
    if (what.operation == AllGather) parts -= ranks;
    if (is_any(what.operation, Gather, Scatter)) parts -= 2;
  }
  return parts * static_cast<double>(bytes()) / std::max(send_parts(), recv_parts());
}

std::vector<Shape> shapes_of(const Case& what, int ranks, std::span<const size_t> sizes) {
  // nccl-tests keeps each rank's part a multiple of this.
  constexpr size_t kPartBytes = 16;
  Shape shape{what, ranks};
  if (what.operation == Barrier) return {shape};
  const int parts = std::max(shape.send_parts(), shape.recv_parts());
  std::vector<Shape> shapes;
  for (const size_t size : sizes) {
    size_t part = size / parts;
    if (parts > 1 && part > kPartBytes) part -= part % kPartBytes;
    shape.count = part / size_of(what.type);
    if (shape.count > 0 && (shapes.empty() || shapes.back().count != shape.count)) {
      shapes.push_back(shape);
    }
  }
  return shapes;
}

}  // namespace rf::bench
