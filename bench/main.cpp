// ringfence-micro: the costs of the parts of a call, and of creation.
// docs/benchmark.md lists them.
#include <cstdio>
#include <exception>

#include "platform/gpu.hpp"
#include "suites.hpp"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    const bool with_gpu = rf::gpu::device_count() > 0;
    benchmark::AddCustomContext(
        "gpu", with_gpu ? rf::gpu::device_info(0).name : "none, so its benchmarks are skipped");
    rf::micro::add_tracker(with_gpu);
    rf::micro::add_loops();
    rf::micro::add_enqueue(with_gpu);
    rf::micro::add_creation();
    const size_t ran = benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return ran > 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ringfence-micro: %s\n", error.what());
    return 1;
  }
}
