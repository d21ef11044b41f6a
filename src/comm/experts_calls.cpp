#include "comm/experts_calls.hpp"

#include "base/sized.hpp"
#include "comm/engine.hpp"
#include "comm/put_calls.hpp"
#include "stages/experts.hpp"

namespace rf {
namespace {

template <class Args>
Signature sign_exchange(Collective collective, const Engine& engine, const Args& args, int halves,
                        WindowHandle handle) {
  if (halves < RF_HALF_SEND || halves > RF_HALF_BOTH) {
    fail(rfInvalidArgument, "halves is {}; use RF_HALF_SEND, RF_HALF_RECV or RF_HALF_BOTH", halves);
  }
  const uint32_t most = engine.experts().find(handle)->exchange.layout.max_tokens;
  if (args.tokens > most) {
    fail(rfInvalidArgument,
         "tokens is {}, but the experts' maxTokens leaves no room from token {} on", args.tokens,
         most);
  }
  return Signature::of(collective, 0, args.datatype, Op::Sum,
                       static_cast<int>(window_number(handle)));
}

/// Checks a call's buffers, and keeps them in its Exchange.
class ExchangePlan {
 public:
  template <class Args>
  ExchangePlan(JobList& jobs, WindowHandle handle, const Args& args)
      : experts(jobs.engine.experts().find(handle)), x(experts->exchange), jobs_(jobs) {
    x.kind = jobs.signature.kind;
    x.type = args.datatype;
    x.tokens = static_cast<uint32_t>(args.tokens);
    x.rows = static_cast<uint32_t>(std::min(args.rows, experts->info.maxRows));
    x.aligned = x.row_bytes() % InboxLayout::kPacket == 0;
  }

  [[nodiscard]] uint64_t slots() const { return uint64_t{x.tokens} * x.layout.top_k; }

  CheckedSpan rows(const char* argument, const void* pointer, uint64_t count, Use use) {
    const CheckedSpan span = jobs_.buffer(argument, pointer, count * x.layout.hidden, x.type, use);
    x.aligned &= reinterpret_cast<uintptr_t>(span.data()) % InboxLayout::kPacket == 0;
    return span;
  }
  float* floats(const char* argument, const void* pointer, uint64_t count, Use use) {
    return reinterpret_cast<float*>(jobs_.buffer(argument, pointer, count, rfFloat32, use).data());
  }
  float* optional_floats(const char* argument, const void* pointer, uint64_t count, Use use) {
    return floats(argument, pointer, pointer != nullptr ? count : 0, use);
  }
  CheckedSpan handle(const void* pointer, Use use) {
    const CheckedSpan span =
        jobs_.buffer("handle", pointer, experts->info.handleBytes / 8, rfUint64, use);
    x.handle = reinterpret_cast<stages::HandleHeader*>(span.data());
    return span;
  }

  const std::shared_ptr<const Experts> experts;
  stages::Exchange x;

 private:
  JobList& jobs_;
};

}  // namespace

Signature DispatchCall::signature(const Engine& engine) const {
  require_type(
      "datatype", read_sized(args, "args").datatype,
      {rfFloat16, rfBfloat16, rfFloat8e4m3, rfFloat8e5m2, rfFloat8e4m3fnuz, rfFloat8e5m2fnuz});
  require_type("indexType", args->indexType, {rfInt32, rfInt64});
  return sign_exchange(Collective::Dispatch, engine, *args, halves, experts);
}

void DispatchCall::plan(JobList& jobs) const {
  ExchangePlan plan(jobs, experts, *args);
  stages::Exchange& x = plan.x;
  const uint64_t scales = x.scale_bytes() / sizeof(float);
  if ((halves & RF_HALF_SEND) != 0) {
    x.input = plan.rows("input", args->input, x.tokens, Use::Read).data();
    x.input_floats = plan.floats("inputScales", args->inputScales, x.tokens * scales, Use::Read);
    x.indices =
        jobs.buffer("indices", args->indices, plan.slots(), args->indexType, Use::Read).data();
    x.wide_indices = args->indexType == rfInt64;
    x.weights = plan.optional_floats("weights", args->weights, plan.slots(), Use::Read);
    jobs.add(stages::dispatch_send(x));
  }
  if (halves == RF_HALF_SEND) return;
  if (halves == RF_HALF_RECV) jobs.add(stages::check_turn(x));

  x.output = plan.rows("output", args->output, x.rows, Use::Write).data();
  x.output_floats = plan.floats("outputScales", args->outputScales, x.rows * scales, Use::Write);
  x.output_weights = plan.optional_floats("outputWeights", args->outputWeights, x.rows, Use::Write);
  const CheckedSpan counts =
      jobs.buffer("counts", args->counts, plan.experts->info.localExperts, rfInt32, Use::Write);
  x.counts = reinterpret_cast<int32_t*>(counts.data());
  const CheckedSpan handle = plan.handle(args->handle, Use::Write);
  jobs.add_comparison();
  if (x.spans_nodes) {
    // The gateways' mirrors are whole once each has its signals, and has said so in a header.
    std::vector<Stage> waits = stages_to_await(jobs.engine, plan.experts->mirrored);
    for (Stage& wait : std::span(waits).first(waits.size() - 1)) jobs.add(std::move(wait));
    jobs.add(std::move(waits.back()), {Collective::AllReduce});
  }
  Stage last = stages::dispatch_recv(x);
  last.spoils = {{counts, 0}, {handle.part(0, sizeof(stages::HandleHeader)), 0}};
  jobs.add(std::move(last));
}

Signature CombineCall::signature(const Engine& engine) const {
  require_type("datatype", read_sized(args, "args").datatype, {rfFloat16, rfBfloat16});
  if (args->reserved != 0) fail(rfInvalidArgument, "args->reserved is {}; use 0", args->reserved);
  return sign_exchange(Collective::Combine, engine, *args, halves, experts);
}

void CombineCall::plan(JobList& jobs) const {
  ExchangePlan plan(jobs, experts, *args);
  stages::Exchange& x = plan.x;
  x.input = plan.rows("input", args->input, x.rows, Use::Read).data();
  x.input_floats = plan.optional_floats("inputValues", args->inputValues, x.rows, Use::Read);
  plan.handle(args->handle, Use::Read);
  if ((halves & RF_HALF_SEND) != 0) jobs.add(stages::combine_send(x));
  if (halves == RF_HALF_SEND) return;
  if (halves == RF_HALF_RECV) jobs.add(stages::check_turn(x));

  x.weights = plan.optional_floats("weights", args->weights, plan.slots(), Use::Read);
  const CheckedSpan output = plan.rows("output", args->output, x.tokens, Use::Write);
  x.output = output.data();
  x.output_floats =
      plan.optional_floats("outputValues", args->outputValues, plan.slots(), Use::Write);
  jobs.add_comparison();
  if (x.spans_nodes) {
    for (Stage& wait : stages_to_await(jobs.engine, plan.experts->remote))
      jobs.add(std::move(wait));
  }
  Stage last = stages::combine_recv(x);
  last.spoils = {{output, nan_byte(x.type)}};
  jobs.add(std::move(last));
}

}  // namespace rf
