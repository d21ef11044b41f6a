# What needs no library under test, so that the tests can link it too.
add_library(rf_bench_core STATIC cases.cpp pattern.cpp suite.cpp)
target_include_directories(rf_bench_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(rf_bench_core PUBLIC rf_base)
if(RF_GPU STREQUAL "none")
  target_sources(rf_bench_core PRIVATE no_kernel.cpp)
endif()
rf_add_kernels(rf_bench_core pattern_kernel.hip)

if(NOT TARGET rf_api)
  return()
endif()
find_package(CLI11 REQUIRED)

# Starting ranks and timing their calls, which `ringfence tune` does too.
add_library(rf_bench STATIC
  abi.cpp forked_team.cpp libraries.cpp meter.cpp mpi_team.cpp options.cpp ranks.cpp team.cpp
  thread_team.cpp)
target_link_libraries(rf_bench PUBLIC rf_bench_core rf_api rf_platform
                      PRIVATE CLI11::CLI11 ${CMAKE_DL_LIBS})

add_executable(ringfence-bench
  creation.cpp floor.cpp main.cpp report.cpp report_data.cpp report_text.cpp run.cpp
  workloads/all_reduces.cpp workloads/bench.cpp workloads/experts.cpp workloads/grouped_sends.cpp
  workloads/windows.cpp)
target_link_libraries(ringfence-bench PRIVATE rf_bench)
if(RF_GPU STREQUAL "none")
  target_sources(ringfence-bench PRIVATE workloads/no_kernels.cpp)
endif()
rf_add_kernels(ringfence-bench workloads/kernels.hip)

set(module_folder ../lib/ringfence)
if(RINGFENCE_INSTALL)
  install(TARGETS ringfence-bench DESTINATION ${CMAKE_INSTALL_BINDIR})
  file(RELATIVE_PATH module_folder ${CMAKE_INSTALL_FULL_BINDIR}
       ${CMAKE_INSTALL_FULL_LIBDIR}/ringfence)
endif()
target_compile_definitions(rf_bench PUBLIC RF_INSTALLED_MODULES="${module_folder}")

if(TARGET MPI::MPI_C)
  add_library(bench-mpi MODULE mpi_module.cpp)
  target_include_directories(bench-mpi PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(bench-mpi PRIVATE MPI::MPI_C)
  set_target_properties(bench-mpi PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringfence)
  add_dependencies(rf_bench bench-mpi)
  if(RINGFENCE_INSTALL)
    install(TARGETS bench-mpi DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfence)
  endif()
endif()
