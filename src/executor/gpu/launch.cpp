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
  kernels::ShortSendRecv send_recv{work, works.size() == 2, {}};
  send_recv.work.signature = works[0].signature;
  std::copy_n(reinterpret_cast<const PairTransfer*>(&list + 1), list.transfers,
              send_recv.transfers);
  std::ranges::fill(list.finished, 1);  // no block reads the list
  gpu::launch(kernels::send_recv_kernel(), work.blocks, 1, gpu::block_threads(), &send_recv, stream,
              work.overlaps);
}

void launch_batch(gpu::Kernel kernel, std::span<const Work> works, size_t rows,
                  gpu::StreamRef stream) {
  kernels::Batch batch{};
  batch.each = static_cast<uint32_t>(works.size() / rows);
  std::ranges::copy(works, batch.works);
  gpu::launch(kernel, std::ranges::max(works, {}, &Work::blocks).blocks,
              static_cast<unsigned>(rows), gpu::block_threads(), &batch, stream, works[0].overlaps);
}

void launch_kernel(std::span<const Work> works, size_t rows, gpu::StreamRef stream) {
  const Work& first = works[0];
  if (std::ranges::any_of(works, &Work::network)) {
    launch_batch(kernels::network_kernel(), works, rows, stream);
  } else if (works.size() == 1 && first.path == kernels::Path::Slots) {
    gpu::launch(kernels::slot_kernel(first.common), first.blocks, 1, gpu::block_threads(), &first,
                stream, first.overlaps);
  } else if (works.size() == 1 && first.path == kernels::Path::Packets) {
    const uint64_t each =
        ceil_div<uint64_t>(first.chunk_bytes, InboxLayout::kPacket * first.blocks);
    const auto threads = static_cast<unsigned>(std::min<uint64_t>(
        kernels::kSteeringThreads + round_up<uint64_t>(each, 64), gpu::block_threads()));
    gpu::launch(kernels::packet_kernel(), first.blocks, 1, threads, &first, stream, first.overlaps);
  } else if (rows == 1 && is_short_send_recv(works)) {
    launch_short_send_recv(works, stream);
  } else {
    launch_batch(kernels::batch_kernel(), works, rows, stream);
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
