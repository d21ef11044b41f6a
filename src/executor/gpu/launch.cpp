#include "executor/gpu/launch.hpp"

#include <algorithm>

namespace rf {
namespace {

using kernels::Work;

kernels::SendRecvList& list_of(const Work& send_recv) {
  return *reinterpret_cast<kernels::SendRecvList*>(const_cast<uint64_t*>(send_recv.program));
}

/// Whether one rank's Works are a few transfers, perhaps after the comparison of their collective.
bool is_short_send_recv(std::span<const Work> works) {
  return works.back().path == kernels::Path::SendRecv &&
         list_of(works.back()).transfers <= kernels::ShortSendRecv::kTransfers &&
         (works.size() == 1 || (works.size() == 2 && works[0].program == nullptr));
}

void launch_short_send_recv(std::span<const Work> works, gpu::StreamRef stream) {
  const Work& work = works.back();
  kernels::SendRecvList& list = list_of(work);
  const auto network = static_cast<uint32_t>(std::ranges::count_if(works, &Work::network));
  kernels::ShortSendRecv send_recv{work, works.size() == 2, work.counted ? network : 0, {}};
  send_recv.work.signature = works[0].signature;
  std::copy_n(reinterpret_cast<const PairTransfer*>(&list + 1), list.transfers,
              send_recv.transfers);
  std::ranges::fill(list.finished, 1);  // no block reads the list
  gpu::launch(kernels::send_recv_kernel(network != 0), work.blocks, 1, gpu::block_threads(),
              &send_recv, stream, work.overlaps);
}

void launch_kernel(std::span<const Work> works, size_t rows, gpu::StreamRef stream) {
  const Work& first = works[0];
  const bool network = std::ranges::any_of(works, &Work::network);
  if (works.size() == 1 && first.path == kernels::Path::Slots && !network) {
    gpu::launch(kernels::slot_kernel(first.common), first.blocks, 1, gpu::block_threads(), &first,
                stream, first.overlaps);
  } else if (works.size() == 1 && first.path == kernels::Path::Packets) {
    const uint64_t each =
        ceil_div<uint64_t>(first.chunk_bytes, InboxLayout::kPacket * first.blocks);
    const auto threads = static_cast<unsigned>(std::min<uint64_t>(
        kernels::kSteeringThreads + round_up<uint64_t>(each, 64), gpu::block_threads()));
    gpu::launch(kernels::packet_kernel(network), first.blocks, 1, threads, &first, stream,
                first.overlaps);
  } else if (rows == 1 && is_short_send_recv(works)) {
    launch_short_send_recv(works, stream);
  } else {
    kernels::Batch batch{};
    batch.each = static_cast<uint32_t>(works.size() / rows);
    std::ranges::copy(works, batch.works);
    gpu::launch(network ? kernels::network_batch_kernel() : kernels::batch_kernel(),
                std::ranges::max(works, {}, &Work::blocks).blocks, static_cast<unsigned>(rows),
                gpu::block_threads(), &batch, stream, first.overlaps);
  }
}

}  // namespace

void launch_works(std::span<const Work> works, std::span<Ordering* const> ranks,
                  gpu::StreamRef stream) {
  const auto each = static_cast<int>(works[0].counted ? works.size() / ranks.size() : 0);
  for (Ordering* rank : ranks) rank->count(each);
  try {
    launch_kernel(works, ranks.size(), stream);
  } catch (...) {
    for (Ordering* rank : ranks) rank->count(-each);
    throw;
  }
}

}  // namespace rf
