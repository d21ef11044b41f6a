#include "stages/layer.hpp"

#include <cmath>

namespace rf::test {
namespace {

size_t scales_of(const Tokens& batch) {
  return format_of(batch.type).bytes == 1 ? ceil_div(batch.config.hidden, 128) : 0;
}
rfDataType_t result_type(const Tokens& batch) {
  return batch.type == rfFloat16 ? rfFloat16 : rfBfloat16;
}

/// It differs for every token, slot and expert, so a row in the wrong place shows.
double expert_output(const Tokens& batch, int rank, size_t slot, size_t i) {
  const Format& format = format_of(result_type(batch));
  const auto expert = static_cast<uint64_t>(batch.indices[rank][slot]);
  return format.decode(
      format.encode(static_cast<double>(mix(mix(rank, slot), expert << 20 | i) % 2001) / 100 - 10));
}

double value_of(int rank, size_t slot) { return static_cast<double>(1 + rank + 1000 * slot); }

}  // namespace

Tokens::Tokens(const rfExpertsConfig_t& its_config, int its_ranks, rfDataType_t its_type,
               Routing routing, uint64_t seed)
    : config(its_config), ranks(its_ranks), type(its_type) {
  Random random(mix(options().seed, seed));
  const int favourite = random.below(config.experts);
  for (int rank = 0; rank < ranks; ++rank) {
    // By the config alone, so that a graph can replay another seed.
    const uint64_t choice = mix(mix(rank, config.hidden), config.maxTokens);
    const size_t count = routing == Routing::OneExpert || choice % 3 == 0 ? config.maxTokens
                         : choice % 5 == 0 ? 0
                                           : choice / 16 % config.maxTokens;
    Doubles& bytes = values.emplace_back(count * config.hidden);
    for (double& value : bytes) value = static_cast<double>(random.below(17) - 8) / 2;
    for (double& scale : scales.emplace_back(count * scales_of(*this))) scale = random.below(1000);
    for (double& weight : weights.emplace_back(count * config.topK))
      weight = static_cast<float>(random.below(1000)) / 999;
    for (double& index : indices.emplace_back(count * config.topK)) {
      index = random.below(routing == Routing::Skewed ? 1 + random.below(config.experts)
                                                      : config.experts);
      if (routing == Routing::OneExpert) index = favourite;
      if (routing == Routing::Sparse && !random.one_in(3)) index = -1;
    }
  }
}

std::vector<Tokens::Row> Tokens::rows_of(int expert) const {
  std::vector<Row> rows;
  for (int rank = 0; rank < ranks; ++rank) {
    for (size_t slot = 0; slot < indices[rank].size(); ++slot) {
      if (indices[rank][slot] == expert) rows.push_back({rank, slot});
    }
  }
  return rows;
}

Layer::Layer(const Member& me, const Tokens& batch, rfDataType_t index_type, size_t skew)
    : me_(&me), shelf_(*me.rank) {
  info.size = sizeof info;
  require(rfExpertsGetInfo(me.handle, &batch.config, &info), "rfExpertsGetInfo");
  const size_t tokens = batch.tokens(me.id);
  const size_t slots = tokens * batch.config.topK;
  const size_t hidden = batch.config.hidden;
  const size_t rows = info.maxRows;
  input = shelf_.take(batch.type, tokens * hidden, skew);
  input_scales = shelf_.take(rfFloat32, tokens * scales_of(batch));
  indices = shelf_.take(index_type, slots);
  weights = shelf_.take(rfFloat32, slots);
  received = shelf_.take(batch.type, rows * hidden, 2 * skew);
  received_scales = shelf_.take(rfFloat32, rows * scales_of(batch));
  received_weights = shelf_.take(rfFloat32, rows);
  counts = shelf_.take(rfInt32, info.localExperts);
  handle = shelf_.take(rfUint8, info.handleBytes);
  results = shelf_.take(result_type(batch), rows * hidden, skew);
  row_values = shelf_.take(rfFloat32, rows);
  output = shelf_.take(result_type(batch), tokens * hidden, 3 * skew);
  slot_values = shelf_.take(rfFloat32, slots);
  out = {sizeof out,
         tokens,
         rows,
         batch.type,
         index_type,
         input.data(),
         input_scales.data<float>(),
         indices.data(),
         weights.data<float>(),
         received.data(),
         received_scales.data<float>(),
         received_weights.data<float>(),
         counts.data<int32_t>(),
         handle.data()};
  back = {sizeof back,
          tokens,
          rows,
          result_type(batch),
          0,
          results.data(),
          weights.data<float>(),
          handle.data(),
          output.data(),
          row_values.data<float>(),
          slot_values.data<float>()};
  load(batch);
}

void Layer::load(const Tokens& batch) const {
  input.write(batch.values[me_->id]);
  input_scales.write(batch.scales[me_->id]);
  indices.write(batch.indices[me_->id]);
  weights.write(batch.weights[me_->id]);
}

rfResult_t Layer::dispatch(rfExperts_t experts, int halves) const {
  return rfDispatch(&out, halves, experts, me_->handle, me_->rank->stream());
}

rfResult_t Layer::combine(rfExperts_t experts, int halves) const {
  return rfCombine(&back, halves, experts, me_->handle, me_->rank->stream());
}

void Layer::run_experts(const Tokens& batch) const {
  const size_t hidden = batch.config.hidden;
  const int per_rank = ceil_div(batch.config.experts, batch.ranks);
  Doubles wanted, wanted_scales, wanted_weights, wanted_counts, outputs, values;
  const auto append = [](Doubles& to, const Doubles& from, size_t index, size_t each) {
    to.insert(to.end(), from.begin() + static_cast<ptrdiff_t>(index * each),
              from.begin() + static_cast<ptrdiff_t>((index + 1) * each));
  };
  for (int expert = me_->id * per_rank;
       expert < std::min((me_->id + 1) * per_rank, batch.config.experts); ++expert) {
    const std::vector<Tokens::Row> rows = batch.rows_of(expert);
    wanted_counts.push_back(static_cast<double>(rows.size()));
    for (const auto& [rank, slot] : rows) {
      append(wanted, batch.values[rank], slot / batch.config.topK, hidden);
      append(wanted_scales, batch.scales[rank], slot / batch.config.topK, scales_of(batch));
      wanted_weights.push_back(batch.weights[rank][slot]);
      values.push_back(value_of(rank, slot));
      for (size_t i = 0; i < hidden; ++i) outputs.push_back(expert_output(batch, rank, slot, i));
    }
  }
  const auto starts_with = [](const Array& array, const Doubles& start) {
    return std::ranges::mismatch(start, array.read()).in1 == start.end();
  };
  EXPECT_EQ(counts.read(), wanted_counts);
  EXPECT_TRUE(starts_with(received, wanted));
  EXPECT_TRUE(starts_with(received_scales, wanted_scales));
  EXPECT_TRUE(starts_with(received_weights, wanted_weights));
  (void)handle.read();  // for its guards
  results.write(outputs);
  row_values.write(values);
}

void Layer::check_combined(const Tokens& batch) const {
  const Format& format = format_of(result_type(batch));
  const size_t top_k = batch.config.topK;
  const Doubles& chosen = batch.indices[me_->id];
  Doubles wanted, wanted_values;
  for (size_t slot = 0; slot < chosen.size(); ++slot)
    wanted_values.push_back(chosen[slot] < 0 ? 0 : value_of(me_->id, slot));
  for (size_t first = 0; first < chosen.size(); first += top_k) {
    for (int i = 0; i < batch.config.hidden; ++i) {
      float total = 0;  // the promised order and precision, so the bits must be these
      for (size_t slot = first; slot < first + top_k; ++slot) {
        if (chosen[slot] >= 0)
          total += static_cast<float>(batch.weights[me_->id][slot] *
                                      expert_output(batch, me_->id, slot, i));
      }
      wanted.push_back(format.decode(format.encode(total)));
    }
  }
  EXPECT_TRUE(output.read() == wanted);
  EXPECT_EQ(slot_values.read(), wanted_values);
}

TestExperts::TestExperts(Comm& comm, const rfExpertsConfig_t& config)
    : comm_(comm), handles_(comm.members().size()) {
  enqueue(comm, [&](size_t slot, const Member& me) {
    return rfExpertsCreate(me.handle, &config, &handles_[slot]);
  });
}

void TestExperts::destroy() {
  rfGroupStart();
  for (size_t slot = 0; slot < handles_.size(); ++slot) {
    EXPECT_EQ(
        rfExpertsDestroy(comm_.members()[slot].handle, std::exchange(handles_[slot], nullptr)),
        rfSuccess);
  }
  EXPECT_EQ(rfGroupEnd(), rfSuccess) << rfGetLastError(nullptr);
}

}  // namespace rf::test
