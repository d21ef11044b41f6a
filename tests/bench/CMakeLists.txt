if(NOT TARGET rf_bench_core)
  return()
endif()

rf_test(bench_pattern_test SOURCES pattern_test.cpp USES rf_bench_core rf_platform)
rf_python_test(Figures.MeasuresAndRenders check_figures.py)

if(NOT TARGET ringfence-bench)
  return()
endif()

add_library(faulty_peer MODULE faulty_peer.cpp)
target_link_libraries(faulty_peer PRIVATE ringfence)
add_dependencies(faulty_peer ringfence-bench)
set(drop_in -)
if(TARGET ringfence_compat)
  set(drop_in $<TARGET_FILE:ringfence_compat>)
  add_dependencies(faulty_peer ringfence_compat)
endif()
set(mpirun -)
if(TARGET bench-mpi AND MPIEXEC_EXECUTABLE)
  set(mpirun ${MPIEXEC_EXECUTABLE})
endif()

foreach(group Flags Suite Workloads Formats Faults Peers DropIn Mpi)
  rf_python_test(Bench.${group} check_bench.py
    $<TARGET_FILE:ringfence-bench> $<TARGET_FILE:faulty_peer> ${drop_in} ${mpirun} ${group})
endforeach()
