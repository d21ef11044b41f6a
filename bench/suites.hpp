// Each file's microbenchmarks. Those that need a GPU or an instruction set exist only where it
// does.
#pragma once

#include <benchmark/benchmark.h>

#include <string>

namespace rf::micro {

void add_tracker(bool with_gpu);
void add_loops();
void add_enqueue(bool with_gpu);
void add_creation();

template <class Body>
benchmark::internal::Benchmark* add(const std::string& name, Body body) {
  return benchmark::RegisterBenchmark(name.c_str(), body);
}

/// Takes one int and does nothing. Null in a build without a GPU backend.
const void* empty_kernel();

}  // namespace rf::micro
