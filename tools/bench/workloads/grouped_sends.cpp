#include "grouped_sends.hpp"

#include <numeric>

namespace rf::bench {

GroupedSends::GroupedSends(Bench& bench, const Communicator& comm, rfDataType_t type,
                           const Permutation& call, size_t rows)
    : bench_(bench),
      comm_(comm),
      type_(type),
      permutation_(call),
      per_rank_(ceil_div<uint32_t>(call.experts, bench.ranks.total)),
      runs_(per_rank_ * bench.ranks.total),
      rows_(rows),
      by_sender_(bench.allocate(rows * call.row_bytes)),
      tables_(reinterpret_cast<uint32_t*>(bench.allocate((4 * runs_ + 1) * sizeof(uint32_t)))),
      on_host_(gpu::allocate_pinned((4 * runs_ + 1) * sizeof(uint32_t))) {
  const size_t slots = size_t{call.tokens} * call.top_k;
  permutation_.counts = tables_;
  permutation_.starts = reinterpret_cast<uint32_t*>(bench.allocate(runs_ * sizeof(uint32_t)));
  permutation_.ordinals = reinterpret_cast<uint32_t*>(bench.allocate(slots * sizeof(uint32_t)));
  permutation_.sorted = bench.allocate(slots * call.row_bytes);
  for (const BenchKernel which :
       {BenchKernel::CountSlots, BenchKernel::FindStarts, BenchKernel::Permute,
        BenchKernel::Unpermute, BenchKernel::Regroup}) {
    gpu::load(bench_kernel(which, type), Permutation::kThreads);
  }
}

void GroupedSends::launch(BenchKernel which, const void* job, size_t waves, unsigned parts) const {
  const size_t threads = waves * gpu::device_info(bench_.me().device).wave_size;
  const auto blocks =
      static_cast<unsigned>(ceil_div<size_t>(std::max<size_t>(threads, 1), Permutation::kThreads));
  gpu::launch(bench_kernel(which, type_), blocks, parts, Permutation::kThreads, job,
              bench_.stream());
}

void GroupedSends::exchange(std::byte* sends, std::byte* receives, size_t row_bytes, bool counted,
                            bool back) const {
  const Abi& abi = *comm_.abi();
  const auto* counts = reinterpret_cast<const uint32_t*>(on_host_.get());
  const auto bytes_of = [&](const uint32_t* first) {
    return row_bytes * (counted ? std::reduce(first, first + per_rank_) : per_rank_);
  };
  abi.require(abi.group_start(), "GroupStart");
  for (int peer = 0; peer < bench_.ranks.total; ++peer, counts += per_rank_) {
    const size_t own = bytes_of(counts);
    const size_t theirs = bytes_of(counts + runs_);
    abi.send(back ? receives : sends, back ? theirs : own, rfUint8, peer, comm_.handle(),
             bench_.stream());
    abi.recv(back ? sends : receives, back ? own : theirs, rfUint8, peer, comm_.handle(),
             bench_.stream());
    sends += own;
    receives += theirs;
  }
  abi.require(abi.group_end(), "GroupEnd", comm_.handle());
}

void GroupedSends::regroup(std::byte* by_expert, bool back) const {
  const Regrouping job{tables_ + 3 * runs_, tables_ + 2 * runs_, runs_, permutation_.row_bytes,
                       by_sender_,          by_expert,           back};
  launch(BenchKernel::Regroup, &job, rows_);
}

void GroupedSends::dispatch(std::byte* tokens, std::byte* by_expert) {
  void* stream = bench_.stream();
  const size_t table_bytes = runs_ * sizeof(uint32_t);
  Permutation& job = permutation_;
  job.by_token = tokens;
  gpu::set_bytes(tables_, 0, table_bytes, stream);
  launch(BenchKernel::CountSlots, &job, ceil_div(job.tokens * job.top_k, 32U));
  launch(BenchKernel::FindStarts, &job, job.experts);
  exchange(reinterpret_cast<std::byte*>(tables_), reinterpret_cast<std::byte*>(tables_ + runs_),
           sizeof(uint32_t), false, false);
  gpu::copy(on_host_.get(), tables_, 2 * table_bytes, stream);
  gpu::record(counted_, stream);
  launch(BenchKernel::Permute, &job, job.tokens, 4);  // it runs while the host reads the counts
  gpu::wait(side_.get(), counted_);
  gpu::synchronize(side_.get());

  auto* received = reinterpret_cast<uint32_t*>(on_host_.get()) + runs_;
  uint32_t* to_starts = received + runs_;
  uint32_t* from_starts = to_starts + runs_;
  from_starts[0] = 0;
  std::inclusive_scan(received, received + runs_, from_starts + 1);
  for (uint32_t local = 0, row = 0; local < per_rank_; ++local) {
    for (uint32_t run = local; run < runs_; row += received[run], run += per_rank_)
      to_starts[run] = row;
  }
  gpu::copy(tables_ + 2 * runs_, to_starts, 2 * table_bytes + sizeof(uint32_t), stream);
  exchange(job.sorted, by_sender_, job.row_bytes, true, false);
  regroup(by_expert, false);
}

void GroupedSends::combine(std::byte* by_expert, std::byte* tokens) {
  permutation_.by_token = tokens;
  regroup(by_expert, true);
  exchange(permutation_.sorted, by_sender_, permutation_.row_bytes, true, true);
  launch(BenchKernel::Unpermute, &permutation_, permutation_.tokens, 7);
}

}  // namespace rf::bench
