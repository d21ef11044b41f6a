#include "executor/gpu/launch.hpp"

#include <algorithm>

#include "executor/gpu/fusion.hpp"

namespace rf {
namespace {

using kernels::Batch;
using kernels::Path;
using kernels::Work;

kernels::List& list_of(const Work& send_recv) {
  return *reinterpret_cast<kernels::List*>(const_cast<uint64_t*>(send_recv.program));
}

/// Whether one rank's Works are a few transfers, perhaps after the comparison of their collective.
bool is_short_send_recv(std::span<const Work> works) {
  return works.back().path == Path::SendRecv &&
         list_of(works.back()).items <= kernels::ShortSendRecv::kTransfers &&
         (works.size() == 1 || (works.size() == 2 && works[0].program == nullptr));
}

void launch_short_send_recv(std::span<const Work> works, gpu::StreamRef stream) {
  const Work& work = works.back();
  kernels::List& list = list_of(work);
  const auto network = static_cast<uint32_t>(std::ranges::count_if(works, &Work::network));
  kernels::ShortSendRecv send_recv{work, works.size() == 2, work.counted ? network : 0, {}};
  send_recv.work.signature = works[0].signature;
  std::copy_n(reinterpret_cast<const PairTransfer*>(&list + 1), list.items, send_recv.transfers);
  std::ranges::fill(list.finished, 1);  // no block reads the list
  gpu::launch(kernels::send_recv_kernel(network != 0), work.blocks, 1, gpu::block_threads(),
              &send_recv, stream, work.overlaps);
}

/// False if they need a Batch.
bool launch_special_kernel(std::span<const Work> works, gpu::StreamRef stream) {
  const Work& first = works[0];
  if (works.size() == 1 && first.path == Path::Slots && !first.network) {
    gpu::launch(kernels::slot_kernel(first.common), first.blocks, 1, gpu::block_threads(), &first,
                stream, first.overlaps);
  } else if (works.size() == 1 && first.path == Path::Packets) {
    const uint64_t each =
        ceil_div<uint64_t>(first.chunk_bytes, InboxLayout::kPacket * first.blocks);
    const auto threads = static_cast<unsigned>(std::min<uint64_t>(
        kernels::kSteeringThreads + round_up<uint64_t>(each, 64), gpu::block_threads()));
    gpu::launch(kernels::packet_kernel(first.network), first.blocks, 1, threads, &first, stream,
                first.overlaps);
  } else if (is_short_send_recv(works)) {
    launch_short_send_recv(works, stream);
  } else {
    return false;
  }
  return true;
}

/// A block can take several channels, but a thread watches only one pair queue.
uint32_t least_blocks(const Work& work) {
  return work.path == Path::SendRecv
             ? ceil_div<uint32_t>(work.blocks, gpu::block_threads() / work.program_words)
             : 1;
}

/// `most_blocks` is for each row. Calls are fused only without it.
void launch_batch(std::span<const Row> rows, std::optional<uint32_t> most_blocks,
                  gpu::StreamRef stream) {
  Batch batch{};
  for (size_t row = 0; row < rows.size(); ++row) {
    batch.row_starts[row + 1] = batch.row_starts[row] + rows[row].works.size();
  }
  const uint32_t total = batch.row_starts[rows.size()];
  const Work& lead = rows[0].works[0];
  kernels::List* list = nullptr;
  Work* works = batch.works;
  if (total > kernels::kBatchWorks) {
    list = rows[0].executor->lists().take(total, sizeof(Work), 1, !lead.counted);
    batch.listed = works = reinterpret_cast<Work*>(list + 1);
  }

  uint32_t blocks = 1;
  bool network = false;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto& [executor, its_works] = rows[row];
    std::ranges::copy(its_works, works + batch.row_starts[row]);
    for (const Work& work : its_works) {
      blocks = std::max({blocks, least_blocks(work),
                         std::min<uint32_t>(work.blocks, most_blocks.value_or(kernels::kBlocks))});
      network |= work.network;
    }
    if (most_blocks) continue;
    blocks = std::max(blocks, fuse(batch, batch.row_starts[row], batch.row_starts[row + 1],
                                   executor->ranks(), executor->sizing()));
  }
  gpu::launch(network ? kernels::network_batch_kernel() : kernels::batch_kernel(), blocks,
              static_cast<unsigned>(rows.size()), gpu::block_threads(), &batch, stream,
              lead.overlaps);
  if (list != nullptr && lead.counted) gpu::set_bytes(list->finished, 1, sizeof(uint32_t), stream);
}

/// One launch.
void launch_rows(std::span<const Row> rows, std::optional<uint32_t> most_blocks,
                 gpu::StreamRef stream) {
  const auto count = [&](int sign) {
    for (const auto& [executor, works] : rows) {
      executor->ordering().count(works[0].counted ? sign * static_cast<int>(works.size()) : 0);
    }
  };
  count(1);
  try {
    if (rows.size() > 1 || !launch_special_kernel(rows[0].works, stream)) {
      launch_batch(rows, most_blocks, stream);
    }
  } catch (...) {
    count(-1);
    throw;
  }
}

}  // namespace

void launch_ranks(std::span<const Row> rows, gpu::StreamRef stream) {
  const size_t total = rows[0].works.size();
  const size_t most = kernels::kBatchWorks / rows.size();
  if (total <= most) return launch_rows(rows, {}, stream);
  // Of equal length, so that no launch has a few calls that leave most blocks idle.
  const size_t each = ceil_div(total, ceil_div(total, most));
  std::vector<Row> parts(rows.begin(), rows.end());
  for (size_t done = 0; done < total; done += each) {
    for (size_t i = 0; i < rows.size(); ++i) {
      parts[i].works = rows[i].works.subspan(done, std::min(each, total - done));
    }
    launch_rows(parts, {}, stream);
  }
}

void launch_communicators(std::span<const Row> rows, uint32_t most_blocks, gpu::StreamRef stream) {
  while (!rows.empty()) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(rows.size(), kernels::kBatchWorks));
    launch_rows(rows.first(count), std::max(most_blocks / count, 1U), stream);
    rows = rows.subspan(count);
  }
}

}  // namespace rf
