#include "comm/fused_calls.hpp"

#include <bit>
#include <cmath>

#include "base/sized.hpp"
#include "comm/engine.hpp"
#include "stages/norm.hpp"
#include "stages/quantized.hpp"

namespace rf {
namespace {

constexpr int64_t kMostNormRows = (1 << 28) - 1;  // see Signature::of_norm
constexpr int64_t kMostHidden = 1 << Signature::kHiddenBits;
constexpr uint32_t kMostQuantizedRanks = 16384;  // the scratch memory holds two parts for each

rfRmsNormConfig_t config_or_default(const rfRmsNormConfig_t* config) {
  return config != nullptr ? read_sized(config, "config")
                           : rfRmsNormConfig_t RF_RMS_NORM_CONFIG_INITIALIZER;
}

const CheckedSpan& scratch_of(const Engine& engine) {
  return engine.scratch().get(engine.tracker(), engine.device());
}

}  // namespace

Signature NormCall::signature(const Engine& /*engine*/) const {
  require_type("datatype", type, {rfFloat16, rfBfloat16, rfFloat32});
  require_range("rows", rows, 0, kMostNormRows);
  require_range("hidden", hidden, 1, kMostHidden);
  const auto [size, epsilon, bias] = config_or_default(config);
  if (!std::isfinite(epsilon) || epsilon < 0 || !std::isfinite(bias)) {
    fail(rfInvalidArgument,
         "epsilon is {} and bias is {}; both must be finite, and epsilon at least 0", epsilon,
         bias);
  }
  // Ranks that differ in either get different words. Adding 0 makes the two zeros one.
  const uint32_t both =
      std::bit_cast<uint32_t>(epsilon + 0) ^ std::rotl(std::bit_cast<uint32_t>(bias + 0), 13);
  return Signature::of_norm(rows, hidden, type, both);
}

void NormCall::plan(JobList& jobs) const {
  if (rows == 0) return jobs.add_comparison();
  const Engine& engine = jobs.engine;
  const auto [size, epsilon, bias] = config_or_default(config);
  const uint64_t count = rows * hidden;
  const CheckedSpan sent = jobs.buffer("sendbuff", send, count, type, Use::Read);
  const CheckedSpan added = jobs.buffer("residual", residual, count, type, Use::Read);
  const stages::Norm norm{sent,
                          added,
                          jobs.buffer("weight", weight, hidden, type, Use::Read),
                          jobs.buffer("normOut", norm_out, count, type, Use::Write, sent),
                          jobs.buffer("residualOut", residual_out, count, type, Use::Write, added),
                          type,
                          static_cast<uint32_t>(rows),
                          static_cast<uint32_t>(hidden),
                          epsilon,
                          bias};
  const auto add_last = [&](Stage stage) {
    stage.spoils = {{norm.norm_out, nan_byte(type)}, {norm.residual_out, nan_byte(type)}};
    jobs.add(std::move(stage));
  };
  if (engine.stages_use_packets()) {
    auto fused =
        stages::fused_norm(norm, engine.mesh().rank(), engine.placement().ranks, engine.sizing());
    if (fused) return add_last(std::move(*fused));
  }

  const CheckedSpan& sums = scratch_of(engine);
  const auto most = static_cast<uint32_t>(sums.size() / sizeof(float) / hidden);
  jobs.add_comparison();
  for (uint32_t first = 0; first < norm.rows; first += most) {
    const stages::Norm some = norm.part(first, std::min(most, norm.rows - first));
    jobs.add(stages::widen(some, sums),
             {Collective::AllReduce, sums.data(), sums.data(), some.rows * hidden, rfFloat32});
    Stage last = stages::normalize(some, sums);
    first + some.rows == norm.rows ? add_last(std::move(last)) : jobs.add(std::move(last));
  }
}

Signature QuantizedCall::signature(const Engine& engine) const {
  require_type("datatype", type, {rfFloat16, rfBfloat16, rfFloat32});
  if (op != rfSum && op != rfAvg)
    fail(rfInvalidArgument, "op is {}; use rfSum or rfAvg", static_cast<int>(op));
  if (bits != 8 && bits != 6 && bits != 4)
    fail(rfInvalidArgument, "bits is {}; use 8, 6 or 4", bits);
  require_range("the number of ranks", engine.placement().ranks, 1, kMostQuantizedRanks);
  checked_bytes("count", count, type);
  return Signature::of(Collective::AllReduceQuantized, count, type, static_cast<Op>(op), bits);
}

void QuantizedCall::plan(JobList& jobs) const {
  const Engine& engine = jobs.engine;
  const CheckedSpan input = jobs.buffer("sendbuff", send, count, type, Use::Read);
  const CheckedSpan output = jobs.buffer("recvbuff", recv, count, type, Use::Write, input);
  jobs.add_comparison();
  if (count == 0) return;

  const auto ranks = static_cast<uint32_t>(engine.placement().ranks);
  stages::QuantizedSegment segment{type, static_cast<uint32_t>(bits), ranks, op == rfAvg, 0};
  constexpr uint32_t kUnit = stages::QuantizedSegment::kPartUnit;
  constexpr size_t kHalf = Scratch::kBytes / 2;
  const uint64_t unit = uint64_t{kUnit} * segment.cuts();
  const uint64_t most =
      (segment.one_hop() ? Scratch::kBytes : kHalf) / ranks / segment.bytes_of(kUnit) * unit;
  // Of equal length, so that the last isn't a short one that pays the whole latency.
  const uint64_t each = round_up(ceil_div(count, ceil_div(count, most)), unit);
  const CheckedSpan& scratch = scratch_of(engine);
  for (uint64_t first = 0; first < count; first += each) {
    segment.count = static_cast<uint32_t>(std::min(each, count - first));
    const auto its = [&](const CheckedSpan& buffer) {
      return buffer.part(first * size_of(type), size_t{segment.count} * size_of(type));
    };
    const size_t part_bytes = segment.part_bytes();
    const CheckedSpan parts = scratch.part(0, ranks * part_bytes);
    const CheckedSpan own = parts.part(engine.mesh().rank() * part_bytes, part_bytes);
    const Request gather{Collective::AllGather, own.data(), parts.data(), part_bytes};
    if (segment.one_hop()) {
      jobs.add(stages::quantize(segment, its(input), own), gather);
    } else {
      const CheckedSpan terms = scratch.part(kHalf, parts.size());
      jobs.add(stages::quantize(segment, its(input), parts),
               {Collective::AlltoAll, parts.data(), terms.data(), part_bytes});
      jobs.add(stages::reduce_quantized(segment, terms, own), gather);
    }
    Stage last = stages::dequantize(segment, parts, its(output));
    if (first + each >= count) last.spoils = {{output, nan_byte(type)}};
    jobs.add(std::move(last));
  }
}

}  // namespace rf
