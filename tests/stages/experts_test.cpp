// Dispatch and combine against a single process's account of them.
#include "comm/experts.hpp"

#include "api/handles.hpp"
#include "comm/engine.hpp"
#include "platform/pointer.hpp"
#include "stages/layer.hpp"

namespace rf::test {
namespace {

using Routing = Tokens::Routing;

RF_SUITE(ExpertLayers, stage_setups());
RF_SUITE(ExpertLayersOnGpus, stage_setups(on_gpus_apart));
RF_SUITE(ExpertLayersOnNodes,
         choose({{Backend::Host, 4, Launch::Threads, "2,2"}}, [](const Setup& setup) {
           return on_cpus(setup) && has_own_threads(setup) && setup.ranks == 4 &&
                  setup.nodes == std::string_view("2,2");
         }));

std::vector<Layer> layers_of(Comm& comm, const Tokens& batch, rfDataType_t index_type = rfInt32,
                             size_t skew = 0) {
  std::vector<Layer> layers;
  for (const Member& me : comm.members())
    layers.emplace_back(me, batch, index_type, skew * (me.id % 3));
  return layers;
}

/// With `split`, another collective runs between the halves.
void run_layer(Comm& comm, const TestExperts& experts, const Tokens& batch,
               const std::vector<Layer>& layers, bool split) {
  for (const auto call : {&Layer::dispatch, &Layer::combine}) {
    const auto half = [&](int halves) {
      return [&, halves](size_t slot, const Member& /*me*/) {
        return (layers[slot].*call)(experts[slot], halves);
      };
    };
    if (split) {
      enqueue(comm, half(RF_HALF_SEND));
      enqueue(comm,
              [](size_t, const Member& me) { return rfBarrier(me.handle, me.rank->stream()); });
    }
    complete(comm, half(split ? RF_HALF_RECV : RF_HALF_BOTH));
    for (const Layer& layer : layers)
      call == &Layer::dispatch ? layer.run_experts(batch) : layer.check_combined(batch);
  }
}

void run_random_layers(Comm& comm, int count) {
  Random random(options().seed);
  for (int round = 0; round < count; ++round) {
    rfExpertsConfig_t config{sizeof config,
                             1 + random.below(random.pick({3, 20, 300})),
                             1 + random.below(random.pick({2, 8, 32})),
                             0,
                             0,
                             0};
    config.hidden = random.one_in(2) ? random.pick({16, 256, 7168}) : 1 + random.below(300);
    config.hidden = std::min(config.hidden, by_effort(144, 7168, 7168, 7168));
    const int most = by_effort(1'000, 20'000, 40'000, 400'000) / config.hidden / config.topK;
    config.maxTokens = 1 + random.below(std::clamp(most, 1, by_effort(5, 300, 300, 300)));
    const TestExperts experts(comm, config);
    for (int turn = 0; turn < by_effort(2, 4, 4, 4); ++turn) {
      const Tokens batch(config, comm.size(), random.pick({rfFloat16, rfBfloat16, rfFloat8e4m3}),
                         static_cast<Routing>((round + turn) % 4), random.next());
      SCOPED_TRACE(text("{} experts, top {}, {} x {} {}, turn {}", config.experts, config.topK,
                        config.maxTokens, config.hidden, format_of(batch.type).name, turn));
      const rfDataType_t index_type = random.pick({rfInt32, rfInt64});
      const std::vector<Layer> layers =
          layers_of(comm, batch, index_type, random.one_in(4) ? 1 : 0);
      run_layer(comm, experts, batch, layers, random.one_in(2));
    }
  }
}

TEST_P(ExpertLayers, RandomRoutingsGiveExactlyWhatOneProcessWould) {
  run([](Team team) {
    Comm comm(team);
    run_random_layers(comm, by_effort(2, 5, 8, 60));
  });
}

// As a backward pass does. It also takes each bank several times running, with no wait in between.
TEST_P(ExpertLayers, AHandleServesAfterLaterDispatches) {
  run([](Team team) {
    Comm comm(team);
    const rfExpertsConfig_t config{sizeof config, 7, 2, 40, 9, 0};
    const TestExperts experts(comm, config);
    const Tokens batch(config, comm.size(), rfBfloat16, Routing::Even, 1);
    const Tokens later(config, comm.size(), rfBfloat16, Routing::Sparse, 2);
    std::vector<Layer> layers = layers_of(comm, batch);
    run_layer(comm, experts, batch, layers, false);
    for (size_t slot = 0; slot < layers.size(); ++slot) {
      layers[slot].load(later);
      layers[slot].out.handle = comm.members()[slot].rank->arena(Memory::Library);
    }
    for (int i = 0; i < 5; ++i)
      enqueue(comm,
              [&](size_t slot, const Member&) { return layers[slot].dispatch(experts[slot]); });
    for (const Layer& layer : layers) {
      layer.load(batch);
      layer.output.write(Doubles(layer.back.tokens * config.hidden));
    }
    for (int i = 0; i < 5; ++i)
      enqueue(comm,
              [&](size_t slot, const Member&) { return layers[slot].combine(experts[slot]); });
    for (const Layer& layer : layers) layer.check_combined(batch);
  });
}

TEST_P(ExpertLayers, NewExpertsWorkAfterOthersEndedBetweenTwoHalves) {
  run([](Team team) {
    Comm comm(team);
    const rfExpertsConfig_t config{sizeof config, 7, 2, 40, 9, 0};
    for (int round = 0; round < 3; ++round) {
      const TestExperts experts(comm, config);
      const Tokens batch(config, comm.size(), rfFloat16, Routing::Even, round);
      const std::vector<Layer> layers = layers_of(comm, batch);
      run_layer(comm, experts, batch, layers, false);
      complete(comm, [&](size_t slot, const Member&) {
        return layers[slot].combine(experts[slot], RF_HALF_SEND);
      });
    }
  });
}

TEST_P(ExpertLayers, OneRankMaySplitACallThatOthersMakeWhole) {
  run([](Team team) {
    Comm comm(team);
    const rfExpertsConfig_t config{sizeof config, 7, 2, 40, 9, 0};
    const TestExperts experts(comm, config);
    const Tokens batch(config, comm.size(), rfBfloat16, Routing::Even, 1);
    const std::vector<Layer> layers = layers_of(comm, batch);
    for (const auto call : {&Layer::dispatch, &Layer::combine}) {
      complete(comm, [&](size_t slot, const Member& me) {
        if (me.id == 0) require((layers[slot].*call)(experts[slot], RF_HALF_SEND), "the send half");
        return (layers[slot].*call)(experts[slot], me.id == 0 ? RF_HALF_RECV : RF_HALF_BOTH);
      });
      for (const Layer& layer : layers)
        call == &Layer::dispatch ? layer.run_experts(batch) : layer.check_combined(batch);
    }
  });
}

TEST_P(ExpertLayersOnGpus, TheyWorkThroughHostMemory) {
  run({"RINGFENCE_P2P=0"}, [](Rank& me) {
    Comm comm(me);
    run_random_layers(comm, 2);
  });
}

TEST_P(ExpertLayersOnGpus, TheirMemoryIsWholeLargePages) {
  run([](Rank& me) {
    Comm comm(me);
    const rfExpertsConfig_t config{sizeof config, 16, 4, 1000, 77, 0};
    const TestExperts experts(comm, config);
    const auto made = find_communicator(comm.get())
                          ->engine()
                          .experts()
                          .find(reinterpret_cast<uintptr_t>(experts[0]));
    if (made->memory_device == kHost) GTEST_SKIP() << "the network cannot reach the GPU";
    EXPECT_EQ(
        gpu::query_pointer(reinterpret_cast<uintptr_t>(made->exchange.memory), me.device).bytes,
        size_t{2} << 20);
  });
}

TEST_P(ExpertLayersOnGpus, GraphsReplayWithNewRoutingUntilTheExpertsAreGone) {
  run_and_recover(GetParam(), {}, [](Rank& me) {
    Comm comm(me);
    const rfExpertsConfig_t config{
        sizeof config, 16, 4, by_effort(32, 512, 512, 512), by_effort(4, 30, 30, 30), 0};
    TestExperts experts(comm, config);
    const Layer layer(comm.members()[0], {config, me.size, rfBfloat16, Routing::Even, 0});
    const auto dispatch =
        capture(comm, [&] { require(layer.dispatch(experts[0]), "the captured dispatch"); });
    const auto combine =
        capture(comm, [&] { require(layer.combine(experts[0]), "the captured combine"); });
    for (const Routing routing : {Routing::Even, Routing::Sparse, Routing::Skewed}) {
      const Tokens batch(config, me.size, rfBfloat16, routing, 1);
      layer.load(batch);
      dispatch();
      layer.run_experts(batch);
      combine();
      layer.check_combined(batch);
    }
    experts.destroy();
    me.meet();
    if (is_last(me)) dispatch();
    expect_failure(me, comm.get(), rfSuccess, me.size - 1, rfInvalidHandle, {"no longer has"});
  });
}

TEST_P(ExpertLayersOnNodes, ATokenCrossesToANodeOnceForAllItsExpertsThere) {
  run([](Rank& me) {
    Comm comm(me);
    const rfExpertsConfig_t config{sizeof config, 8, 8, 4096, 10, 0};
    const TestExperts experts(comm, config);
    Tokens batch(config, me.size, rfBfloat16, Routing::OneExpert, 0);
    for (Doubles& indices : batch.indices) {
      for (size_t slot = 0; slot < indices.size(); ++slot)
        indices[slot] = static_cast<double>(slot % 8);
    }
    const Layer layer(comm.members()[0], batch);
    require(layer.dispatch(experts[0]), "rfDispatch");
    layer.run_experts(batch);
    me.meet();
    const size_t tokens_bytes = size_t{10} * 4096 * 2;
    const uint64_t sent =
        find_communicator(comm.get())->engine().links().network()->traffic().bytes_into_buffers;
    EXPECT_TRUE(sent >= tokens_bytes && sent < tokens_bytes + 2'000) << sent;
  });
}

}  // namespace
}  // namespace rf::test
