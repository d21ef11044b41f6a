find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Ringfence: no Google Benchmark, so no microbenchmarks")
  return()
endif()
if(NOT TARGET rf_api)
  return()
endif()

add_executable(ringfence-micro
  creation.cpp enqueue.cpp loops.cpp main.cpp simulated_ranks.cpp tracker.cpp)
target_link_libraries(ringfence-micro PRIVATE rf_api rf_loops rf_tracker benchmark::benchmark)
rf_add_kernels(ringfence-micro empty_kernel.hip)
if(RF_GPU STREQUAL "none")
  target_sources(ringfence-micro PRIVATE no_kernel.cpp)
endif()

# Only that they run: the sizes past the cache would take most of the time, and 5,120 ranks need
# more open files than some machines allow.
add_test(NAME Microbenchmarks.Run
  COMMAND ringfence-micro --benchmark_min_time=0.0001 "--benchmark_filter=-/33554432|rank/5120")
set_tests_properties(Microbenchmarks.Run PROPERTIES TIMEOUT 120)
