#include "executor/gpu/executor.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.hpp"
#include "executor/reduction.hpp"

namespace rf {
namespace {

using kernels::Path;
using kernels::Work;

/// A block of the packet path takes at least this many packets of each chunk.
constexpr uint64_t kPacketsPerBlock = 128;
/// Such a call has fewer pieces than State::kNoMore.
constexpr uint64_t kMostZeroCopyBytes = uint64_t{1} << 40;

size_t windows_at(const ExecutorSetup& setup) {
  return sizeof(kernels::State) + setup.placement.ranks * sizeof(kernels::PairState);
}

size_t state_bytes(const ExecutorSetup& setup) {
  const size_t windows = setup.uses_windows ? setup.links.ends().size() * kMaxWindows : 0;
  return windows_at(setup) + windows * sizeof(Window);
}

}  // namespace

int GpuExecutor::load_kernels() {
  gpu::load(kernels::gate_kernel(), kernels::kBlocks);
  gpu::load(kernels::relay_kernel(), 1);
  const auto threads = static_cast<int>(gpu::block_threads());
  const int each = std::min({gpu::load(kernels::packet_kernel(), threads),
                             gpu::load(kernels::slot_kernel(true), threads),
                             gpu::load(kernels::slot_kernel(false), threads),
                             gpu::load(kernels::send_recv_kernel(), threads),
                             gpu::load(kernels::batch_kernel(), threads), 1});
  return each * gpu::device_info(gpu::current_device()).processors;
}

GpuExecutor::GpuExecutor(const ExecutorSetup& setup, int device, bool packets,
                         std::shared_ptr<ColocatedRanks> colocated)
    : setup_(setup),
      device_(device),
      packets_(packets),
      overlaps_(gpu::can_overlap(kernels::packet_kernel())),
      colocated_(std::move(colocated)),
      programs_(setup.placement, setup.links, setup.rank, setup.sizing, Reach::Push),
      state_bytes_(state_bytes(setup)),
      state_(gpu::allocate(state_bytes_)),
      status_(gpu::allocate_pinned(sizeof(Status))),
      ordering_(state()) {
  const auto first = std::make_unique<kernels::State>();
  kernels::Context& context = first->context;
  const uint64_t hertz = gpu::device_info(device).clock_hz;
  context.status = new (status_.get()) Status;
  context.windows = setup.uses_windows ? windows() : nullptr;
  context.timeout_ticks = static_cast<uint64_t>(setup.timeout_seconds * static_cast<double>(hertz));
  context.ticks_per_ms = hertz / 1000;
  context.layout = setup.sizing.layout;
  for (const int parity : {0, 1}) {
    context.packets_at[parity] = static_cast<uint32_t>(context.layout.packets_at(parity));
  }
  context.rank = setup.rank;
  context.ranks = setup.placement.ranks;
  std::ranges::copy(setup.links.ends(), context.links);
  for (kernels::BlockState& block : first->blocks) block.calls = context.layout.start;
  std::vector<std::byte> image(state_bytes_);
  std::memcpy(image.data(), first.get(), sizeof(kernels::State));
  ordering_.write(state(), image.data(), state_bytes_);
}

Window* GpuExecutor::windows() const {
  return reinterpret_cast<Window*>(state_.get() + windows_at(setup_));
}

void GpuExecutor::set_window(uint32_t link, uint32_t window, const Window& mapped) {
  const gpu::DeviceScope scope(device_);
  ordering_.write(windows() + size_t{link} * kMaxWindows + window, &mapped, sizeof mapped);
}

bool GpuExecutor::quiesce(const Deadline& deadline) {
  const gpu::DeviceScope scope(device_);
  return ordering_.quiesce(deadline);
}

void GpuExecutor::set_window_epoch(uint32_t epoch) {
  const gpu::DeviceScope scope(device_);
  ordering_.write(&state()->context.window_epoch, &epoch, sizeof epoch);
}

void GpuExecutor::follow(gpu::StreamRef waiter, gpu::StreamRef stream) const {
  if (waiter == stream) return;
  gpu::record(hand_over_, stream);
  gpu::wait(waiter, hand_over_);
}

Work GpuExecutor::plan(const Job& job, uint64_t capture) {
  Work work{};
  work.state = state();
  work.signature = job.signature;
  work.counted = capture == 0;
  work.overlaps = overlaps_;
  work.links = static_cast<uint8_t>(setup_.links.ends().size());
  work.blocks = work.variants = 1;
  work.path = Path::Packets;
  if (job.is_send_recv()) {
    plan_send_recv(job, capture, work);
  } else if (job.scheduled) {
    plan_collective(job, capture, work);
  }
  if (Network* network = setup_.links.network()) network->rouse();
  return work;
}

const uint64_t* GpuExecutor::on_device(Code& code, const Job& job, uint64_t capture) {
  if (code.on_device != nullptr) return code.on_device;
  if (capture == 0) {
    pool_.upload(code, job.stream);
  } else {  // the copy must not become part of the graph
    const gpu::CaptureRelaxed relaxed;
    pool_.upload(code, ordering_.copy_stream());
    gpu::synchronize(ordering_.copy_stream());
  }
  return code.on_device;
}

void GpuExecutor::plan_collective(const Job& job, uint64_t capture, Work& work) {
  const Sizing& sizing = setup_.sizing;
  const Signature& signature = job.signature;
  Routine& routine = programs_.get(job.shape);
  work.input = job.input.data();
  work.output = job.output.data();
  work.scalar_in_memory = job.scalar_in_memory.size() != 0;
  work.scalar =
      work.scalar_in_memory ? reinterpret_cast<uintptr_t>(job.scalar_in_memory.data()) : job.scalar;
  work.chunk_bytes = Chunks::bytes_each(signature, routine.staged.variant(0).chunks);

  const auto ranks = static_cast<uint32_t>(setup_.placement.ranks);
  const uint64_t longest = std::max(signature.input_bytes(ranks), signature.output_bytes(ranks));
  const uint64_t packets = ceil_div<uint64_t>(work.chunk_bytes, InboxLayout::kPacket);
  if (packets_ && !routine.packets.words.empty() && longest <= sizing.packet_limit &&
      routine.boxes * packets * InboxLayout::kPacket <= sizing.layout.packet_bytes) {
    work.program = on_device(routine.packets, job, capture);
    work.program_words = routine.packets.words_each;
    work.blocks = static_cast<uint8_t>(
        std::clamp<uint64_t>(ceil_div(packets, kPacketsPerBlock), 1, sizing.layout.channels));
    return;
  }

  const Tiles tiles = programs_.tiles(job.shape, signature.type(), work.chunk_bytes);
  work.path = Path::Slots;
  work.program = on_device(routine.staged, job, capture);
  work.program_words = routine.staged.words_each;
  work.variants = static_cast<uint8_t>(routine.staged.variants);
  work.tile_bytes = tiles.bytes;
  work.blocks = static_cast<uint8_t>(tiles.channels);
  work.common = !reduces(signature.collective()) ||
                Reduction{signature.type(), signature.op(), ranks}.common();
  work.serial = job.serial;
  if (longest >= sizing.streaming_bytes) work.keep = sizing.streaming_keep;
  if (job.offers_buffers() && longest <= kMostZeroCopyBytes) {
    work.zero_copy_chunk_bytes = Chunks::bytes_each(signature, routine.zero_copy.variant(0).chunks);
    work.zero_copy = on_device(routine.zero_copy, job, capture);
    work.zero_copy_words = static_cast<uint16_t>(routine.zero_copy.words_each);
    std::ranges::copy(job.locators, work.locators);
    work.window_epoch = job.window_epoch;
  }
}

void GpuExecutor::plan_send_recv(const Job& job, uint64_t capture, Work& work) {
  if (job.peer_queues.size() > gpu::block_threads()) {
    fail(rfInvalidUsage,
         "a group has {} peers, counting those sent to and those received from apart; the limit "
         "on this GPU is {}",
         job.peer_queues.size(), gpu::block_threads());
  }
  const InboxLayout& layout = setup_.sizing.layout;
  size_t count = 0;
  size_t longest = 1;
  for (const PeerQueue& peer_queue : job.peer_queues) {
    count += peer_queue.size();
    for (const Transfer& transfer : peer_queue) longest = std::max(longest, transfer.buffer.size());
  }
  work.path = Path::SendRecv;
  work.program_words = static_cast<uint32_t>(job.peer_queues.size());
  work.blocks = static_cast<uint8_t>(
      std::min<size_t>(ceil_div<size_t>(longest, layout.slot_bytes), layout.pair_queues));
  kernels::SendRecvList* list = lists_.take(count, work.blocks, capture != 0);
  work.program = reinterpret_cast<const uint64_t*>(list);

  auto* transfers = reinterpret_cast<kernels::Transfer*>(list + 1);
  uint32_t spare = work.program_words;
  for (uint32_t first = 0; first < job.peer_queues.size(); ++first) {
    const PeerQueue& peer_queue = job.peer_queues[first];
    const bool local = peer_queue[0].peer == setup_.rank;
    LinkEnds link{nullptr, nullptr, nullptr, setup_.rank, 0};
    if (!local) {
      const gpu::CaptureRelaxed relaxed;
      link = setup_.links.pair_link(peer_queue[0].peer);
    }
    uint32_t at = first;
    for (const Transfer& transfer : peer_queue) {
      if (local) link.out = transfer.target.data();
      const uint32_t next = &transfer == &peer_queue.back() ? 0 : spare++;
      transfers[at] = {transfer.buffer.data(), transfer.signature, link, next, local ? 1U : 0U};
      at = next;
    }
  }
}

}  // namespace rf
