#include "comm/request.hpp"

#include <algorithm>

#include "comm/composite.hpp"
#include "comm/engine.hpp"

namespace rf {
namespace {

/// In place, the check of the output covers an input that lies inside it.
void check_buffers(const Request& request, const Engine& engine, uint64_t input_bytes,
                   uint64_t output_bytes, Job& job) {
  const auto check_input = [&] {
    job.input =
        check_buffer(engine, "sendbuff", request.send, input_bytes, request.type, Use::Read);
  };
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(request.send) - reinterpret_cast<uintptr_t>(request.recv);
  const bool inside = input_bytes != 0 && offset < output_bytes &&
                      input_bytes <= output_bytes - offset && offset % size_of(request.type) == 0;
  if (!inside) check_input();
  try {
    job.output =
        check_buffer(engine, "recvbuff", request.recv, output_bytes, request.type, Use::Write);
  } catch (const Error&) {
    if (inside) check_input();  // a fault of both is told of the first
    throw;
  }
  if (!inside) return;
  job.input = job.output.part(offset, input_bytes);
  engine.windows().check_bounds("sendbuff", job.input);
}

/// For buffers that overlap. In place, the shorter one is this rank's own part of the longer.
void require_in_place(const Job& job, Collective collective, int rank) {
  const bool input_is_part = job.input.size() < job.output.size();
  const CheckedSpan& part = input_is_part ? job.input : job.output;
  const CheckedSpan& whole = input_is_part ? job.output : job.input;
  const auto needed = static_cast<ptrdiff_t>(part.size() == whole.size() ? 0 : rank * part.size());
  const ptrdiff_t passed = part.data() - whole.data();
  if (passed == needed) return;
  fail(rfInvalidBuffer,
       "sendbuff and recvbuff overlap, but not in the way that makes {} in place: that needs {} at "
       "offset {} of {}, and it is at offset {} (in bytes)",
       name(collective), input_is_part ? "sendbuff" : "recvbuff", needed,
       input_is_part ? "recvbuff" : "sendbuff", passed);
}

Transfer transfer_of(const Engine& engine, Collective direction, int peer,
                     const CheckedSpan& buffer, rfDataType_t type) {
  return {peer,
          Signature::of(direction, buffer.size() / size_of(type), type, Op::Sum, 0),
          buffer,
          {},
          engine.windows().exposed(buffer)};
}

std::vector<CheckedSpan> check_parts(const Engine& engine, const char* argument, const void* base,
                                     const Parts& parts, rfDataType_t type, Use use) {
  if (parts.counts == nullptr || parts.displacements == nullptr) {
    fail(rfInvalidArgument, "the counts or displacements of {} are null", argument);
  }
  std::vector<CheckedSpan> spans(engine.placement().ranks);
  for (size_t peer = 0; peer < spans.size(); ++peer) {
    if (parts.counts[peer] == 0) continue;
    const uint64_t bytes = checked_bytes("a count", parts.counts[peer], type);
    const uint64_t offset = checked_bytes("a displacement", parts.displacements[peer], type);
    // Checked from the buffer's start, so that a displacement cannot jump into another allocation.
    spans[peer] =
        check_buffer(engine, argument, base, offset + bytes, type, use).part(offset, bytes);
  }
  return spans;
}

void refuse_overlaps(const std::vector<CheckedSpan>& sent, std::vector<CheckedSpan> received) {
  std::erase_if(received, [](const CheckedSpan& span) { return span.size() == 0; });
  std::ranges::sort(received, std::less(), &CheckedSpan::data);
  if (std::ranges::adjacent_find(received, overlap) != received.end()) {
    fail(rfInvalidBuffer, "two parts of recvbuff overlap");
  }
  for (const CheckedSpan& span : sent) {
    const auto after =
        std::ranges::lower_bound(received, span.data(), std::less(), &CheckedSpan::data);
    if ((after != received.end() && overlap(span, *after)) ||
        (after != received.begin() && overlap(span, *(after - 1)))) {
      fail(rfInvalidBuffer, "sendbuff and recvbuff overlap");
    }
  }
}

/// Orders the transfers by distance, so that the n-th send/receive of every rank is complete in
/// itself. `involves(from, to)` says which there are.
template <class Involves>
void make_send_recvs(const Request& request, const Engine& engine, Involves involves,
                     const std::vector<CheckedSpan>& sent, const std::vector<CheckedSpan>& received,
                     std::vector<Job>& send_recvs) {
  constexpr int kDistances = kMaxSendRecvPeers / 2;
  const int rank = engine.mesh().rank();
  const int ranks = engine.placement().ranks;
  for (int first = 0; first < ranks; first += kDistances) {
    std::vector<Transfer> transfers;
    for (int distance = first; distance < std::min(ranks, first + kDistances); ++distance) {
      const int to = (rank + distance) % ranks;
      const int from = (rank + ranks - distance) % ranks;
      if (involves(rank, to))
        transfers.push_back(transfer_of(engine, Collective::Send, to, sent[to], request.type));
      if (involves(from, rank)) {
        transfers.push_back(
            transfer_of(engine, Collective::Recv, from, received[from], request.type));
      }
    }
    if (transfers.empty()) continue;
    Job& send_recv = send_recvs.emplace_back();
    send_recv.peer_queues = arrange_peer_queues(std::move(transfers), rank);
    send_recv.stream = request.stream;
    send_recv.by_all_ranks = ranks <= kDistances;
  }
}

/// The buffer's part for each rank; or, if it has only one, that for all of them.
std::vector<CheckedSpan> parts_of(const CheckedSpan& buffer, size_t bytes, size_t ranks) {
  std::vector<CheckedSpan> parts(ranks, buffer);
  for (size_t i = 0; i < ranks && buffer.size() > bytes; ++i)
    parts[i] = buffer.part(i * bytes, bytes);
  return parts;
}

/// An average scales its terms down so that their sum stays finite. In the types with the shortest
/// exponents that takes everyday values below the least subnormal, unless partial sums stay wide.
bool must_round_once(const Signature& signature) {
  const rfDataType_t type = signature.type();
  return signature.op() == Op::Avg && (type == rfFloat16 || (is_float(type) && size_of(type) == 1));
}

void apply_operator(const Request& request, const Engine& engine, const Operators& operators,
                    Job& job) {
  if (job.signature.op() != Op::PreMulSum) return;
  const PreMulSum& scalar = operators.at(request.op);
  job.scalar = scalar.value;
  if (scalar.address != nullptr) {
    job.scalar_in_memory = check_buffer(engine, "the operator's scalar", scalar.address,
                                        size_of(request.type), request.type, Use::Read);
  }
}

}  // namespace

uint64_t checked_bytes(const char* what, uint64_t count, rfDataType_t type, uint64_t times) {
  uint64_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(type) * times, &bytes) || bytes > kMaxBufferBytes) {
    fail(rfInvalidArgument, "{} is {}, and that many {}{} overflow the limit of {} bytes", what,
         count, name(type), times > 1 ? text(" for each of {} ranks", times) : "", kMaxBufferBytes);
  }
  return bytes;
}

CheckedSpan check_buffer(const Engine& engine, const char* argument, const void* pointer,
                         uint64_t bytes, rfDataType_t type, Use use) {
  CheckedSpan span = engine.tracker().check(argument, pointer, bytes, size_of(type), use);
  engine.windows().check_bounds(argument, span);
  return span;
}

void check_type(rfDataType_t type) {
  if (type < 0 || type >= kDataTypes) {
    fail(rfInvalidArgument, "datatype is {}, which is no rfDataType_t", static_cast<int>(type));
  }
}

Signature signature_of(const Request& request, const Engine& engine, const Operators& operators) {
  const Collective collective = request.collective;
  const int ranks = engine.placement().ranks;
  if (request.composite != nullptr) {
    engine.executor().check_stream(request.stream);
    return request.composite->signature(engine);
  }
  check_type(request.type);
  if (request.root < 0 || request.root >= ranks) {
    fail(rfInvalidArgument, "{} is {}, but the ranks are 0 to {}",
         request.is_transfer() ? "peer" : "root", request.root, ranks - 1);
  }
  if (is_fnuz(request.type) && reduces(collective) && !engine.reduces_fnuz()) {
    fail(rfUnsupported, "only CPU ranks and gfx942 reduce {}; convert it to another type first",
         name(request.type));
  }
  Op op = static_cast<Op>(request.op);
  if (request.op < rfSum || request.op > rfAvg) {
    const auto found = operators.find(request.op);
    if (found == operators.end()) {
      fail(rfInvalidArgument, "op is {}, which is no operator of this communicator",
           static_cast<int>(request.op));
    }
    if (found->second.type != request.type) {
      fail(rfInvalidArgument, "the operator was made for {}, not {}", name(found->second.type),
           name(request.type));
    }
    op = Op::PreMulSum;
  }
  const bool per_rank = !Chunks::splits(collective) && !request.is_transfer();
  checked_bytes("count", request.count, request.type, per_rank ? ranks : 1);
  engine.executor().check_stream(request.stream);
  return Signature::of(collective, request.count, request.type, op, request.root);
}

Transfer make_transfer(const Request& request, const Signature& signature, const Engine& engine) {
  const CheckedSpan buffer = request.collective == Collective::Send
                                 ? check_buffer(engine, "sendbuff", request.send, signature.bytes(),
                                                request.type, Use::Read)
                                 : check_buffer(engine, "recvbuff", request.recv, signature.bytes(),
                                                request.type, Use::Write);
  Transfer transfer = transfer_of(engine, request.collective, request.root, buffer, request.type);
  transfer.buffered = transfer.sends();
  return transfer;
}

void make_job(const Request& request, const Engine& engine, const Operators& operators, Job& job,
              std::vector<Job>& parts) {
  if (request.composite != nullptr) {
    JobList jobs(engine, job.signature, request.stream, parts);
    request.composite->plan(jobs);
    job = std::move(parts.front());
    parts.erase(parts.begin());
    return;
  }
  const Signature& signature = job.signature;
  const Collective collective = request.collective;
  const Placement& placement = engine.placement();
  const int rank = engine.mesh().rank();
  const auto ranks = static_cast<uint32_t>(placement.ranks);
  job.stream = request.stream;

  if (collective == Collective::AlltoAllv) {
    const auto sent =
        check_parts(engine, "sendbuff", request.send, request.send_parts, request.type, Use::Read);
    const auto received =
        check_parts(engine, "recvbuff", request.recv, request.recv_parts, request.type, Use::Write);
    refuse_overlaps(sent, received);
    make_send_recvs(request, engine, [](int, int) { return true; }, sent, received, parts);
    return;
  }
  const uint64_t input_bytes = signature.has_input(rank) ? signature.input_bytes(ranks) : 0;
  const uint64_t output_bytes = signature.has_output(rank) ? signature.output_bytes(ranks) : 0;
  check_buffers(request, engine, input_bytes, output_bytes, job);
  const bool overlaps = overlap(job.input, job.output);
  const bool swaps = overlaps && collective == Collective::AlltoAll;
  if (overlaps) require_in_place(job, collective, rank);
  if (swaps && placement.nodes.size() > 1) {
    fail(rfInvalidBuffer, "sendbuff is recvbuff, which works on one node only; use two buffers");
  }
  apply_operator(request, engine, operators, job);
  if (collective == Collective::Barrier ? placement.nodes.size() == 1 : request.count == 0) return;

  if (!has_schedule(placement, collective)) {
    const auto involves = [&](int from, int to) {
      return signature.has_input(from) && signature.has_output(to);
    };
    make_send_recvs(request, engine, involves, parts_of(job.input, signature.bytes(), ranks),
                    parts_of(job.output, signature.bytes(), ranks), parts);
    return;
  }
  job.scheduled = true;
  job.shape = engine.picker().pick(collective, signature.bytes(), must_round_once(signature));
  job.shape.root = request.root;
  job.serial = swaps || (overlaps && job.shape.eager && collective == Collective::AllReduce);
  // The root writes it once, to its outbox.
  job.shape.eager |= collective == Collective::Broadcast && engine.uses_outboxes() &&
                     job.shape.algorithm == rfAlgoDirect;
  job.exposed = {engine.windows().exposed(job.input), engine.windows().exposed(job.output)};
  // Each rank's scalar applies where its elements are read, so only it may read them.
  if ((job.shape.algorithm == rfAlgoDirect || placement.nodes.size() > 1) && !swaps &&
      signature.op() != Op::PreMulSum &&
      signature.bytes() >= engine.executor().least_zero_copy_bytes()) {
    engine.windows().offer(job);
  }
}

}  // namespace rf
