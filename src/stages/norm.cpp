#include "stages/norm.hpp"

#include <array>

#include "stages/cpu_floats.hpp"
#include "stages/make_stage.hpp"
#include "stages/norm_arguments.hpp"

namespace rf::stages {
namespace {

constexpr uint32_t kNormPack = InboxLayout::kPacket;
/// Up to this many bytes to all peers, one hop is faster than two with fewer bytes.
constexpr uint64_t kMostOneHopBytes = 64 << 10;

NormArguments arguments_of(const Norm& norm, const CheckedSpan& sums) {
  uintptr_t bits = uintptr_t{norm.hidden} * size_of(norm.type);
  for (const CheckedSpan* buffer :
       {&norm.send, &norm.residual, &norm.weight, &norm.norm_out, &norm.residual_out}) {
    bits |= reinterpret_cast<uintptr_t>(buffer->data());
  }
  return {.frame = {},
          .send = norm.send.data(),
          .residual = norm.residual.data(),
          .weight = norm.weight.data(),
          .norm_out = norm.norm_out.data(),
          .residual_out = norm.residual_out.data(),
          .sums = reinterpret_cast<float*>(sums.data()),
          .rows = norm.rows,
          .hidden = norm.hidden,
          .epsilon = norm.epsilon,
          .bias = norm.bias,
          .aligned = bits % kNormPack == 0};
}

/// The same on every rank. A block with several tiles needs two slots, so the tiles shrink, and
/// then the blocks become fewer, until the packet area has room for that.
std::optional<NormTiling> tile(const Norm& norm, uint32_t ranks, const Sizing& sizing) {
  constexpr uint32_t kPacksPerThread = NormTiling::kMostPacks / kFusedNormThreads;
  const uint32_t row_packs = ceil_div(norm.hidden * size_of(norm.type), kNormPack);
  if (row_packs > NormTiling::kMostPacks) return {};
  const uint64_t bytes = uint64_t{norm.rows} * row_packs * kNormPack;
  NormTiling tiling{};
  tiling.streams = 4 * bytes >= sizing.streaming_bytes;
  tiling.two_hops = ranks > 2 && bytes * (ranks - 1) > kMostOneHopBytes;
  tiling.blocks = std::min(sizing.layout.channels, norm.rows);
  tiling.rows = std::min(
      std::max(1U, kFusedNormThreads / round_up(ceil_div(row_packs, kPacksPerThread), kNormLanes)),
      ceil_div(norm.rows, tiling.blocks));
  for (; tiling.blocks != 0; --(tiling.rows > 1 ? tiling.rows : tiling.blocks)) {
    tiling.packs = ceil_div(row_packs, kFusedNormThreads / tiling.rows / kNormLanes * kNormLanes);
    tiling.width = NormTiling::Divisor::of(round_up(ceil_div(row_packs, tiling.packs), kNormLanes));
    const uint32_t packs = tiling.rows * tiling.width.value * tiling.packs;
    tiling.tiles = ceil_div(norm.rows, tiling.rows);
    tiling.blocks = std::min(tiling.blocks, tiling.tiles);
    tiling.share = NormTiling::Divisor::of(
        tiling.two_hops ? round_up(ceil_div(packs, ranks), kNormLanes) : packs);
    tiling.slot_bytes = (tiling.two_hops ? 2 : 1) * tiling.share.value * kNormPack;
    tiling.slots = sizing.layout.packet_bytes / tiling.blocks / tiling.slot_bytes;
    if (tiling.slots >= std::min(ceil_div(tiling.tiles, tiling.blocks), 2U)) return tiling;
  }
  return {};
}

float add_by_halves(std::array<float, kNormLanes> terms) {
  for (uint32_t half = kNormLanes / 2; half != 0; half /= 2) {
    for (uint32_t i = 0; i < half; ++i) terms[i] += terms[i + half];
  }
  return terms[0];
}

template <class Floats>
void normalize_row(const NormArguments& norm, size_t first) {
  constexpr uint32_t kPerPack = kNormPack / size_of(Floats::kType);
  constexpr uint32_t kPerGroup = kPerPack * kNormLanes;
  std::array<float, kNormLanes> groups{};
  for (uint32_t start = 0; start < norm.hidden; start += kPerGroup) {
    std::array<float, kNormLanes> packs{};
    for (uint32_t i = 0; i < std::min(kPerGroup, norm.hidden - start); ++i) {
      const size_t at = first + start + i;
      Floats::store(norm.residual_out, at, norm.sums[at] + Floats::load(norm.residual, at));
      const float value = Floats::load(norm.residual_out, at);
      packs[i / kPerPack] += value * value;
    }
    groups[start / kPerGroup % kNormLanes] += add_by_halves(packs);
  }
  const float scale = norm.scale(add_by_halves(groups));
  for (uint32_t i = 0; i < norm.hidden; ++i) {
    const float value = Floats::load(norm.residual_out, first + i);
    Floats::store(norm.norm_out, first + i,
                  norm.normed(value, scale, Floats::load(norm.weight, i)));
  }
}

}  // namespace

Norm Norm::part(uint32_t first_row, uint32_t its_rows) const {
  const size_t row_bytes = size_t{hidden} * size_of(type);
  Norm some = *this;
  some.rows = its_rows;
  for (CheckedSpan* buffer : {&some.send, &some.residual, &some.norm_out, &some.residual_out}) {
    *buffer = buffer->part(first_row * row_bytes, its_rows * row_bytes);
  }
  return some;
}

std::optional<Stage> fused_norm(const Norm& norm, uint32_t rank, uint32_t ranks,
                                const Sizing& sizing) {
  std::optional<NormTiling> tiling = tile(norm, ranks, sizing);
  if (!tiling) return {};
  tiling->rank = rank;
  const FusedNormArguments arguments{arguments_of(norm, {}), *tiling};
  const auto launch = [arguments, type = norm.type](const StageLaunch& given) {
    FusedNormArguments whole = arguments;
    whole.norm.frame = given.frame;
    const KernelName name =
        whole.norm.aligned ? KernelName::FusedNorm : KernelName::RaggedFusedNorm;
    gpu::launch(find_kernel(name, type), whole.tiling.blocks, 1,
                round_up(whole.tiling.rows * whole.tiling.width.value, 64U), &whole, given.stream,
                given.frame.work.overlaps);
  };
  return Stage{launch, {}};
}

Stage widen(const Norm& norm, const CheckedSpan& sums) {
  const uint64_t count = uint64_t{norm.rows} * norm.hidden;
  return make_stage(KernelName::Widen, norm.type, count, arguments_of(norm, sums),
                    [count, type = norm.type](const NormArguments& given) {
                      with_floats(type, [&](auto floats) {
                        for (size_t i = 0; i < count; ++i)
                          given.sums[i] = floats.load(given.send, i);
                      });
                    });
}

Stage normalize(const Norm& norm, const CheckedSpan& sums) {
  return make_stage(KernelName::Normalize, norm.type, uint64_t{norm.rows} * kStageThreads,
                    arguments_of(norm, sums), [type = norm.type](const NormArguments& given) {
                      with_floats(type, [&](auto floats) {
                        for (size_t row = 0; row < given.rows; ++row) {
                          normalize_row<decltype(floats)>(given, row * given.hidden);
                        }
                      });
                    });
}

}  // namespace rf::stages
