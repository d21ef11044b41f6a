// They move 16 bytes at a time, with many loads in flight, as a framework's tuned kernels do.
// NOLINTBEGIN(modernize-avoid-c-arrays)
#include "../../../examples/window_all_reduce.hpp"
#include "kernels.hpp"
#include "stages/gpu/rows.hpp"

namespace rf::bench {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): it is the kernels' vocabulary

RF_DEVICE float wave_sum(float term) {
  for (uint32_t half = wave_size() / 2; half != 0; half /= 2) {
    term += bits_as<float>(from_lane(bits_as<uint32_t>(term), lane() ^ half));
  }
  return term;
}

/// Its launch overlaps the all-reduce's end, and the next one's its own.
template <rfDataType_t Type>
__global__ void __launch_bounds__(ResidualNorm::kMostThreads) residual_norm(ResidualNorm job) {
  __shared__ float waves[32];
  const uint32_t row_bytes = job.hidden * size_of(Type);
  const size_t start = size_t{blockIdx.x} * row_bytes;
  Pack packs[ResidualNorm::kPacks];
  Pack others[ResidualNorm::kPacks];
  const auto each = [&](auto body) RF_INLINE {
#pragma unroll
    for (uint32_t k = 0; k < ResidualNorm::kPacks; ++k) {
      const uint32_t at = (k * blockDim.x + threadIdx.x) * kPack;
      if (at < row_bytes) body(k, at);
    }
  };
  await_previous_kernel();
  each([&](uint32_t k, uint32_t at) RF_INLINE {
    packs[k] = load(job.sum + start + at);
    others[k] = load(job.residual + start + at);
  });
  float squares = 0;
  each([&](uint32_t k, uint32_t at) RF_INLINE {
    auto total = Floats<Type>::of(packs[k]);
    total.add(Floats<Type>::of(others[k]));
    others[k] = load(job.weight + at);
    store(job.residual_out + start + at, packs[k] = total.rounded());
    for (const float value : total.value) squares = fmaf(value, value, squares);
  });
  admit_next_kernel();
  squares = wave_sum(squares);
  if (lane() == 0) waves[wave()] = squares;
  __syncthreads();
  squares = wave_sum(lane() < blockDim.x / wave_size() ? waves[lane()] : 0);
  const float scale = rsqrtf(squares / static_cast<float>(job.hidden) + job.epsilon);
  each([&](uint32_t k, uint32_t at) RF_INLINE {
    auto values = Floats<Type>::of(packs[k]);
    const auto weights = Floats<Type>::of(others[k]);
    for (uint32_t i = 0; i < values.kCount; ++i) values.value[i] *= scale * weights.value[i];
    store(job.norm_out + start + at, values.rounded());
  });
}

template <bool Checked>
__global__ void kernel_put(KernelPut job) {
  const size_t share = round_up<size_t>(ceil_div<size_t>(job.bytes, gridDim.x), kPack);
  const size_t first = lesser(blockIdx.x * share, job.bytes);
  const size_t bytes = lesser(share, job.bytes - first);
  if constexpr (Checked) {
    const ringfence::Comm comm(job.comm);
    comm.put(comm.span<char>(job.window, job.peer).subspan(job.bytes + first, bytes),
             comm.span<char>(job.window, comm.rank()).subspan(first, bytes));
  } else {
    ringfence::detail::copy(job.target + first, job.source + first, bytes, threadIdx.x, blockDim.x);
  }
}

RF_DEVICE uint32_t item() {
  return (blockIdx.x * Permutation::kThreads + threadIdx.x) / wave_size();
}
RF_DEVICE uint32_t items() { return gridDim.x * Permutation::kThreads / wave_size(); }

__global__ void count_slots(Permutation job) {
  const uint32_t slot = blockIdx.x * blockDim.x + threadIdx.x;
  if (slot < job.tokens * job.top_k)
    job.ordinals[slot] = atomicAdd(&job.counts[job.indices[slot]], 1U);
}

__global__ void find_starts(Permutation job) {
  uint32_t before = 0;
  for (uint32_t expert = lane(); expert < item(); expert += wave_size())
    before += job.counts[lesser(expert, job.experts - 1)];
  for (uint32_t half = wave_size() / 2; half != 0; half /= 2)
    before += from_lane(before, lane() ^ half);
  if (lane() == 0 && item() < job.experts) job.starts[item()] = before;
}

RF_DEVICE uint32_t sorted_row(const Permutation& job, uint32_t token) {
  const uint32_t slot = token * job.top_k + lesser(lane(), job.top_k - 1);
  return job.starts[job.indices[slot]] + job.ordinals[slot];
}

/// blockIdx.y picks a part of the row, so that a few tokens still fill the GPU.
__global__ void __launch_bounds__(Permutation::kThreads) permute(Permutation job) {
  const uint32_t part_bytes = round_up(ceil_div<uint32_t>(job.row_bytes, gridDim.y), 32 * kPack);
  const uint32_t first = lesser<uint32_t>(blockIdx.y * part_bytes, job.row_bytes);
  for (uint32_t token = item(); token < job.tokens; token += items()) {
    const uint32_t row = sorted_row(job, token);
    copy_row(job.by_token + size_t{token} * job.row_bytes + first,
             {lesser(part_bytes, job.row_bytes - first), true}, (uint64_t{1} << job.top_k) - 1,
             [&](uint32_t k) RF_INLINE {
               return job.sorted + size_t{from_lane(row, k)} * job.row_bytes + first;
             });
  }
}

template <rfDataType_t Type>
__global__ void __launch_bounds__(Permutation::kThreads) unpermute(Permutation job) {
  constexpr uint32_t kInFlight = 8;
  const uint32_t stride = wave_size() * kPack;
  for (uint32_t token = item(); token < job.tokens; token += items()) {
    const uint32_t row = sorted_row(job, token);
    const float weight = lane() < job.top_k ? job.weights[token * job.top_k + lane()] : 0;
    for (uint32_t first = blockIdx.y * stride; first < job.row_bytes; first += gridDim.y * stride) {
      const uint32_t at = lesser(first + lane() * kPack, job.row_bytes - kPack);
      Floats<Type> total{};
      for (uint32_t k = 0; k < job.top_k; k += kInFlight) {
        Pack packs[kInFlight];
#pragma unroll
        for (uint32_t i = 0; i < kInFlight; ++i) {
          packs[i] = load(job.sorted + size_t{from_lane(row, k + i)} * job.row_bytes + at);
        }
#pragma unroll
        for (uint32_t i = 0; i < kInFlight; ++i) {
          const auto factor = bits_as<float>(from_lane(bits_as<uint32_t>(weight), k + i));
          const auto floats = Floats<Type>::of(packs[i]);
          for (uint32_t j = 0; j < floats.kCount; ++j)
            total.value[j] = fmaf(factor, floats.value[j], total.value[j]);
        }
      }
      store(job.by_token + size_t{token} * job.row_bytes + at, total.rounded());
    }
  }
}

__global__ void __launch_bounds__(Permutation::kThreads) regroup(Regrouping job) {
  for (uint32_t row = item(); row < job.from_starts[job.runs]; row += items()) {
    uint32_t run = 0;
    for (uint32_t first = 0; first < job.runs; first += wave_size()) {
      const uint32_t next = lesser(first + lane() + 1, job.runs);
      run += __popcll(static_cast<unsigned long long>(ballot(job.from_starts[next] <= row)));
    }
    std::byte* sent = job.by_sender + size_t{row} * job.row_bytes;
    std::byte* grouped =
        job.by_expert + size_t{job.to_starts[run] + row - job.from_starts[run]} * job.row_bytes;
    copy_row(job.back ? sent : grouped, job.back ? grouped : sent, {job.row_bytes, true});
  }
}

}  // namespace

const void* bench_kernel(BenchKernel which, rfDataType_t type) {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  switch (which) {
    case BenchKernel::ResidualNorm:
      return address(type == rfFloat16    ? residual_norm<rfFloat16>
                     : type == rfBfloat16 ? residual_norm<rfBfloat16>
                                          : residual_norm<rfFloat32>);
    case BenchKernel::CheckedPut:
      return address(kernel_put<true>);
    case BenchKernel::UncheckedPut:
      return address(kernel_put<false>);
    case BenchKernel::WindowAllReduce:
      return address(window_all_reduce);
    case BenchKernel::CountSlots:
      return address(count_slots);
    case BenchKernel::FindStarts:
      return address(find_starts);
    case BenchKernel::Permute:
      return address(permute);
    case BenchKernel::Unpermute:
      return address(type == rfFloat16 ? unpermute<rfFloat16> : unpermute<rfBfloat16>);
    case BenchKernel::Regroup:
      return address(regroup);
  }
  return nullptr;
}

}  // namespace rf::bench
// NOLINTEND(modernize-avoid-c-arrays)
