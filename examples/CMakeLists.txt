# Each example is built against the shared library, as a user would, and run as a test.
if(NOT TARGET ringfence)
  return()
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

# add_example(NAME SOURCES...) makes the program example_NAME.
function(add_example name)
  add_executable(example_${name} ${ARGN})
  target_link_libraries(example_${name} PRIVATE ringfence::ringfence)
endfunction()

# test_example(TEST OUTPUT COMMAND...) expects success, and output that matches OUTPUT.
function(test_example test output)
  add_test(NAME Examples.${test} COMMAND sh -c
    [[output=$("$@"); status=$?; echo "$output"; [ $status = 0 ] || exit $status
      echo "$output" | tr '\n' ' ' | grep -q "$0"]] ${output} ${ARGN})
  set_tests_properties(Examples.${test} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77
                       ENVIRONMENT "RINGFENCE_SOCKET_IFNAME=lo;RINGFENCE_TIMEOUT=60")
endfunction()

add_example(all_reduce all_reduce.c)
test_example(AllReduceInC "rank 0 has 10 100 1000 .*rank 3 has 10 100 1000"
             $<TARGET_FILE:example_all_reduce>)

add_example(data_parallel data_parallel.cpp)
test_example(DataParallelOnCpus "3 ranks have the same weights"
             $<TARGET_FILE:example_data_parallel> 3)

set(regrown "3 ranks train from step 0 .*2 ranks are left.*3 ranks train from step [45][09] .*same weights")
add_example(elastic elastic.cpp)
test_example(ElasticOnCpus ${regrown} $<TARGET_FILE:example_elastic> 3)

if(TARGET MPI::MPI_C AND MPIEXEC_EXECUTABLE)
  add_example(mpi_pi mpi_pi.c)
  target_link_libraries(example_mpi_pi PRIVATE MPI::MPI_C)
  # Open MPI reads these, and others ignore them. MPI libraries keep memory that they never free.
  test_example(Mpi "3 ranks find that pi is 3.141592654"
    env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
    OMPI_MCA_oob_tcp_if_include=lo LSAN_OPTIONS=detect_leaks=0
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:example_mpi_pi>)
else()
  test_example(Mpi . sh -c "echo skipped: there is no MPI && exit 77")
endif()

if(RF_GPU STREQUAL "none")
  foreach(test DataParallelOnGpus ElasticOnGpus CaffeMistakes WindowAllReduce)
    test_example(${test} . sh -c "echo skipped: this build has no GPU backend && exit 77")
  endforeach()
  return()
endif()

if(RF_GPU STREQUAL "cuda")
  # The examples are plain HIP programs. On NVIDIA, Ringfence's mapping stands in for HIP's header.
  file(CONFIGURE OUTPUT hip/hip_runtime.h CONTENT "#include \"platform/runtime.hpp\"\n")
  list(APPEND RF_KERNEL_FLAGS -I${CMAKE_CURRENT_BINARY_DIR})
endif()
list(APPEND RF_KERNEL_FLAGS -DEXAMPLES_ON_GPU)
add_example(data_parallel_gpu)
add_example(elastic_gpu)
add_example(caffe_mistakes)
add_example(window_all_reduce)
rf_add_kernels(example_data_parallel_gpu data_parallel.cpp)
rf_add_kernels(example_elastic_gpu elastic.cpp)
rf_add_kernels(example_caffe_mistakes caffe_mistakes.hip)
rf_add_kernels(example_window_all_reduce window_all_reduce.hip)
set_target_properties(example_data_parallel_gpu example_elastic_gpu example_caffe_mistakes
  example_window_all_reduce PROPERTIES LINKER_LANGUAGE CXX)
test_example(DataParallelOnGpus "2 ranks have the same weights"
             $<TARGET_FILE:example_data_parallel_gpu> 2)
test_example(ElasticOnGpus ${regrown} $<TARGET_FILE:example_elastic_gpu> 3)
test_example(CaffeMistakes "pageable host memory.*allocation ends.*the sum is right"
             $<TARGET_FILE:example_caffe_mistakes>)
test_example(WindowAllReduce "rank 0 has 1 3 ... 2047 rank 1 has 1 3 ... 2047"
             $<TARGET_FILE:example_window_all_reduce>)
