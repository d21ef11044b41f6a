// Dispatch and combine as programs write them without a library for it: sort the tokens, exchange
// the counts, read them on the host, send, and regroup by expert. For GPUs.
#pragma once

#include "bench.hpp"
#include "kernels.hpp"

namespace rf::bench {

class GroupedSends {
 public:
  /// `call` has the shapes, indices and weights. `rows` are those that this rank will receive.
  GroupedSends(Bench& bench, const Communicator& comm, rfDataType_t type, const Permutation& call,
               size_t rows);

  void dispatch(std::byte* tokens, std::byte* by_expert);
  void combine(std::byte* by_expert, std::byte* tokens);

 private:
  /// Each peer's rows lie together in both buffers. `sends` are this rank's own, by expert, and
  /// `receives` those for its experts, by sender.
  void exchange(std::byte* sends, std::byte* receives, size_t row_bytes, bool counted,
                bool back) const;
  void launch(BenchKernel which, const void* job, size_t waves, unsigned parts = 1) const;
  void regroup(std::byte* by_expert, bool back) const;

  Bench& bench_;
  const Communicator& comm_;
  rfDataType_t type_;
  Permutation permutation_;
  uint32_t per_rank_;
  uint32_t runs_;  ///< of each of the four tables
  size_t rows_;
  std::byte* by_sender_;
  uint32_t* tables_;  ///< the counts sent and received, then Regrouping's two
  gpu::Memory on_host_;
  gpu::Event counted_ = gpu::make_event();
  gpu::Stream side_ = gpu::make_stream();  ///< on which the host waits for that
};

}  // namespace rf::bench
