#include "executor/gpu/executor.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.hpp"
#include "executor/gpu/tombstones.hpp"
#include "executor/reduction.hpp"
#include "executor/stage.hpp"

namespace rf {
namespace {

using kernels::Path;
using kernels::Work;

/// A block of the packet path takes at least this many packets of each chunk.
constexpr uint64_t kPacketsPerBlock = 128;
/// On several nodes one block moves all of a chunk's packets.
constexpr uint64_t kMostNetworkPacketBytes = 32 << 10;
/// Such a call has fewer pieces than State::kNoMore.
constexpr uint64_t kMostZeroCopyBytes = uint64_t{1} << 40;
/// The tiles of all fused calls can be numbered in 32 bits, and a longer call gains nothing.
constexpr uint64_t kMostFusedBytes = 256 << 20;
/// Several turns of processes that share a GPU without MPS.
constexpr double kIdleSeconds = 0.05;

size_t windows_at(const ExecutorSetup& setup) {
  return sizeof(kernels::State) +
         round_up(kernels::pair_counts_before(setup.sizing.layout.pair_queues,
                                              setup.placement.ranks, true) *
                      sizeof(PairCounts),
                  sizeof(Window));
}

uint64_t longest_buffer(const Job& job, const ExecutorSetup& setup) {
  const auto ranks = static_cast<uint32_t>(setup.placement.ranks);
  return std::max(job.signature.input_bytes(ranks), job.signature.output_bytes(ranks));
}

uint64_t timeout_ticks(const ExecutorSetup& setup, uint64_t hertz) {
  return static_cast<uint64_t>(setup.timeout_seconds * static_cast<double>(hertz));
}

size_t state_bytes(const ExecutorSetup& setup) {
  const size_t windows =
      setup.uses_windows ? setup.links.local_neighbours().size() * kMaxWindows : 0;
  return windows_at(setup) + windows * sizeof(Window);
}

}  // namespace

int GpuExecutor::load_kernels() {
  gpu::load(kernels::gate_kernel(), kernels::kBlocks);
  gpu::load(kernels::relay_kernel(), 1);
  const auto threads = static_cast<int>(gpu::block_threads());
  int each = 1;
  for (const gpu::Kernel kernel :
       {kernels::packet_kernel(false), kernels::packet_kernel(true), kernels::slot_kernel(false),
        kernels::slot_kernel(true), kernels::send_recv_kernel(false),
        kernels::send_recv_kernel(true), kernels::batch_kernel(),
        kernels::network_batch_kernel()}) {
    each = std::min(each, gpu::load(kernel, threads));
  }
  return each * gpu::device_info(gpu::current_device()).processors;
}

GpuExecutor::GpuExecutor(const ExecutorSetup& setup, std::shared_ptr<ColocatedRanks> colocated)
    : setup_(setup),
      device_(setup.device),
      overlaps_(gpu::can_overlap(kernels::packet_kernel(false))),
      colocated_(std::move(colocated)),
      programs_(setup.placement, setup.links, setup.rank, setup.sizing,
                setup.zero_copy ? Reach::Push : Reach::Staged, setup.outboxes),
      state_bytes_(state_bytes(setup)),
      state_(gpu::allocate(state_bytes_)),
      status_(gpu::allocate_pinned(sizeof(Status))),
      ordering_(state()) {
  const auto first = std::make_unique<kernels::State>();
  kernels::Context& context = first->context;
  const uint64_t hertz = gpu::device_info(device_).clock_hz;
  context.status = new (status_.get()) Status;
  context.windows = setup.uses_windows ? windows() : nullptr;
  context.timeout_ticks = timeout_ticks(setup, hertz);
  context.ticks_per_ms = hertz / 1000;
  const Network* network = setup.links.network();
  context.port = {setup.sizing.layout, state()->own_windows,
                  network != nullptr ? network->requests() : nullptr, &state()->tickets,
                  &status().stop};
  for (const int parity : {0, 1}) {
    context.packets_at[parity] = static_cast<uint32_t>(context.port.layout.packets_at(parity));
  }
  context.rank = setup.rank;
  context.ranks = setup.placement.ranks;
  std::ranges::copy(setup.links.connections(), context.links);
  first->own_outbox = setup.links.outbox();
  for (uint32_t link = 0; link < setup.links.local_neighbours().size(); ++link) {
    first->peer_outboxes[link] = setup.links.peer_outbox(link);
  }
  for (kernels::BlockState& block : first->blocks) block.calls = context.port.layout.start;
  std::vector<std::byte> image(state_bytes_);
  std::memcpy(image.data(), first.get(), sizeof(kernels::State));
  ordering_.copy(state(), image.data(), state_bytes_);
}

Window* GpuExecutor::windows() const {
  return reinterpret_cast<Window*>(state_.get() + windows_at(setup_));
}

void GpuExecutor::set_peer_window(uint32_t link, uint32_t window, const Window& mapped) {
  upload(windows() + size_t{link} * kMaxWindows + window, &mapped, sizeof mapped);
}

void GpuExecutor::upload(void* to, const void* from, size_t bytes) {
  const gpu::DeviceScope scope(device_);
  ordering_.copy(to, from, bytes);
}

void GpuExecutor::describe(rfDevComm& comm) {
  const uint64_t hertz = gpu::device_info(device_).clock_hz;
  comm.failed = &state()->context.failed;
  comm.reported = &status().reported;
  comm.timeout_ticks = timeout_ticks(setup_, hertz);
  comm.ticks_per_ms = hertz / 1000;
  comm.proxy.tickets = &state()->tickets.drawn;
}

bool GpuExecutor::quiesce(const Deadline& deadline) {
  const gpu::DeviceScope scope(device_);
  return ordering_.quiesce(deadline);
}

bool GpuExecutor::idle() { return quiesce(Deadline(kIdleSeconds)); }

void GpuExecutor::poison(const Job& job) {
  const gpu::DeviceScope scope(device_);
  if (job.stage) {
    for (const auto& [buffer, byte] : job.stage->spoils) {
      gpu::set_bytes(buffer.data(), byte, buffer.size(), job.stream);
    }
  }
  gpu::set_bytes(job.output.data(), nan_byte(job.signature.type()),
                 job.signature.poisoned_bytes(setup_.rank), job.stream);
}

void GpuExecutor::close() {
  const gpu::DeviceScope scope(device_);
  const uint32_t closed = kernels::Context::kClosed;
  ordering_.copy(&state()->context.failed, &closed, sizeof closed);
}

void GpuExecutor::reopen() {
  const gpu::DeviceScope scope(device_);
  const std::span links = setup_.links.connections();
  if (!links.empty()) ordering_.copy(state()->context.links, links.data(), links.size_bytes());
  const uint32_t open = 0;
  ordering_.copy(&state()->context.failed, &open, sizeof open);
}

void GpuExecutor::retire(const std::shared_ptr<void>& outputs,
                         const std::function<void()>& on_replay) {
  if (ordering_.in_graphs().use_count() != 1) {
    status().hold = status().reported = 0;
    close();
    quiesce(Deadline(setup_.timeout_seconds));  // a replay may have started just before
    add_tombstone({ordering_.in_graphs(),
                   {state_, status_, outputs, ordering_.event(),
                    std::make_shared<ProgramPool>(std::move(pool_)),
                    std::make_shared<Lists>(std::move(lists_))},
                   &status(),
                   on_replay});
  }
  sweep_tombstones();
}

void GpuExecutor::set_own_window(uint32_t window, uint32_t its_state) {
  upload(&state()->own_windows[window], &its_state, sizeof its_state);
}

PathCounts GpuExecutor::paths() {
  const gpu::DeviceScope scope(device_);
  uint32_t zero_copy = 0;
  ordering_.copy(&zero_copy, &state()->zero_copy_calls, sizeof zero_copy);
  uint32_t fused = 0;
  ordering_.copy(&fused, &state()->fused_calls, sizeof fused);
  return {packet_calls_, zero_copy, fused};
}

void GpuExecutor::follow(gpu::StreamRef waiter, gpu::StreamRef stream) const {
  if (waiter == stream) return;
  gpu::record(hand_over_, stream);
  gpu::wait(waiter, hand_over_);
}

gpu::StreamRef GpuExecutor::side_stream() {
  const gpu::CaptureRelaxed relaxed;
  if (!side_stream_) side_stream_ = gpu::make_stream();
  return side_stream_.get();
}

Work GpuExecutor::plan(const Job& job, uint64_t capture) {
  Work work{};
  work.state = state();
  work.signature = job.signature;
  work.counted = capture == 0;
  work.overlaps = overlaps_;
  work.links = static_cast<uint8_t>(setup_.links.connections().size());
  work.local_links = static_cast<uint8_t>(setup_.links.local_neighbours().size());
  work.network = spans_nodes() && (job.stage ? job.stage->requests : !job.is_send_recv());
  work.blocks = work.variants = 1;
  work.path = Path::Packets;
  if (job.is_send_recv()) {
    plan_send_recv(job, capture, work);
  } else if (job.scheduled) {
    plan_collective(job, capture, work);
  }
  if (work.network) {
    capture == 0 ? setup_.links.network()->expect_work() : setup_.links.network()->expect_replays();
  }
  return work;
}

void GpuExecutor::launch_stage(const Job& job, const Work& work) {
  StageLaunch launch{{work, {}, job.stage->header_follows}, job.stream, setup_.sizing.stage_blocks};
  for (size_t i = 0; const auto& [buffer, byte] : job.stage->spoils) {
    launch.frame.spoils[i++] = {buffer.data(), buffer.size(), byte};
  }
  const int counted = work.counted ? 1 : 0;
  ordering_.count(counted);
  try {
    job.stage->launch(launch);
  } catch (...) {
    ordering_.count(-counted);
    throw;
  }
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

bool GpuExecutor::fits_packets(const Job& job, const Routine& routine, uint64_t chunk_bytes) const {
  const Sizing& sizing = setup_.sizing;
  if (!setup_.packets || routine.packets.words.empty() ||
      longest_buffer(job, setup_) > sizing.packet_limit ||
      routine.boxes * round_up<uint64_t>(chunk_bytes, InboxLayout::kPacket) >
          sizing.layout.packet_bytes) {
    return false;
  }
  if (setup_.links.network() == nullptr) return true;
  // Peers on other nodes must see what the slot path would send them.
  const Tiles tiles = programs_.tiles(job.shape, job.signature.type(), chunk_bytes);
  // A barrier has no bytes, and so no packets to wait for.
  return chunk_bytes != 0 && chunk_bytes <= kMostNetworkPacketBytes && tiles.channels == 1 &&
         chunk_bytes <= tiles.bytes;
}

void GpuExecutor::plan_collective(const Job& job, uint64_t capture, Work& work) {
  const Sizing& sizing = setup_.sizing;
  const Signature& signature = job.signature;
  Routine& routine = programs_.get(job.shape);
  work.sends_first = routine.sends_first;
  work.input = job.input.data();
  work.output = job.output.data();
  work.scalar_in_memory = job.scalar_in_memory.size() != 0;
  work.scalar =
      work.scalar_in_memory ? reinterpret_cast<uintptr_t>(job.scalar_in_memory.data()) : job.scalar;
  work.chunk_bytes = Chunks::bytes_each(signature, routine.staged.variant(0).chunks);

  if (fits_packets(job, routine, work.chunk_bytes)) {
    const uint64_t packets = ceil_div<uint64_t>(work.chunk_bytes, InboxLayout::kPacket);
    work.program = on_device(routine.packets, job, capture);
    work.program_words = routine.packets.words_each;
    work.packet_bytes = static_cast<uint32_t>(routine.boxes * packets * InboxLayout::kPacket);
    work.blocks = static_cast<uint8_t>(std::clamp<uint64_t>(
        ceil_div(packets, kPacketsPerBlock), 1, work.network ? 1 : sizing.layout.channels));
    packet_calls_.store(packet_calls_.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
    return;
  }

  const auto ranks = static_cast<uint32_t>(setup_.placement.ranks);
  const uint64_t longest = longest_buffer(job, setup_);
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
  if (work.network) {
    work.offered.remote = work.links != work.local_links ? job.remote_offer() : locator::kStaged;
    work.lends = work.offered.remote != locator::kStaged;
  }
  if (!job.offers_buffers() || longest > kMostZeroCopyBytes) return;
  work.zero_copy = on_device(routine.zero_copy, job, capture);
  std::ranges::copy(job.locators, work.offered.locators);
  if (work.network) return;
  work.offered.chunk_bytes = Chunks::bytes_each(signature, routine.zero_copy.variant(0).chunks);
  work.zero_copy_words = static_cast<uint8_t>(routine.zero_copy.words_each);
}

void GpuExecutor::plan_fusion(const Job& job, uint64_t capture, Work& work) {
  const bool swaps = job.serial && !job.shape.eager;
  if (!job.scheduled || work.network || work.zero_copy != nullptr || swaps ||
      job.signature.bytes() > kMostFusedBytes) {
    return;
  }
  Shape shape = job.shape;
  shape.eager = shape.eager && shape.collective == Collective::Broadcast && setup_.outboxes;
  Code& code = programs_.get(shape).staged;
  work.fusable = true;
  work.fusion = {
      .program = on_device(code, job, capture),
      .chunk_bytes =
          static_cast<uint32_t>(Chunks::bytes_each(job.signature, code.variant(0).chunks)),
      .first_tile = 0,
      .tile_units = static_cast<uint16_t>(programs_.longest_tile(shape, job.signature.type()) /
                                          kernels::Fusion::kTileUnit),
      .program_words = static_cast<uint16_t>(code.words_each),
      .variants = static_cast<uint8_t>(code.variants),
      .blocks = 0,
      .calls = 0,
      .run = 0};
}

void GpuExecutor::plan_send_recv(const Job& job, uint64_t capture, Work& work) {
  if (job.peer_queues.size() > gpu::block_threads()) {
    fail(rfInvalidUsage,
         "a group has {} peers, counting those sent to and those received from apart; the limit "
         "on this GPU is {}",
         job.peer_queues.size(), gpu::block_threads());
  }
  const InboxLayout& layout = setup_.sizing.layout;
  const auto connection_of = [&](const Transfers& peer_queue) {
    const int peer = peer_queue[0].peer;
    if (peer == setup_.rank) return Connection{};
    std::optional<gpu::CaptureRelaxed> relaxed;
    if (setup_.links.link_to(peer) < 0) relaxed.emplace();
    return setup_.links.connection_to(peer);
  };
  size_t count = 0;
  for (const Transfers& peer_queue : job.peer_queues) {
    count += peer_queue.size();
    work.blocks = std::max<uint8_t>(
        work.blocks, pair_queues_for(peer_queue, setup_.rank, connection_of(peer_queue), layout));
  }
  captured_send_recv_ |= capture != 0;
  work.path = Path::SendRecv;
  work.variants = static_cast<uint8_t>(layout.pair_queues);
  work.program_words = static_cast<uint32_t>(job.peer_queues.size());
  kernels::List* list = lists_.take(count, sizeof(PairTransfer), work.blocks, capture != 0);
  work.program = reinterpret_cast<const uint64_t*>(list);

  auto* transfers = reinterpret_cast<PairTransfer*>(list + 1);
  uint64_t bytes = 0;
  uint32_t spare = work.program_words;
  for (uint32_t first = 0; first < job.peer_queues.size(); ++first) {
    const Transfers& peer_queue = job.peer_queues[first];
    const Connection connection = connection_of(peer_queue);
    work.network |= peer_queue[0].peer != setup_.rank && connection.out == nullptr;
    uint32_t at = first;
    for (const Transfer& transfer : peer_queue) {
      PairTransfer listed = as_pair_transfer(transfer, setup_.rank, connection, layout);
      bytes += transfer.buffer.size();
      listed.next = &transfer == &peer_queue.back() ? 0 : spare++;
      work.lends |= lends_to_network(listed);
      transfers[std::exchange(at, listed.next)] = listed;
    }
  }
  if (bytes >= setup_.sizing.streaming_bytes) work.keep = setup_.sizing.streaming_keep;
}

}  // namespace rf
