if(NOT TARGET ringfence_compat)
  return()
endif()

rf_test(compat_test
  SOURCES compat_test.cpp non_blocking_test.cpp recovery_test.cpp variables_test.cpp
  USES ringfence_compat ringfence rf_nccl_environment rf_fake_system ${CMAKE_DL_LIBS})

add_library(compat_bundled SHARED bundled.c)
foreach(property OUTPUT_NAME SOVERSION)
  get_target_property(value ringfence_compat ${property})
  set_property(TARGET compat_bundled PROPERTY ${property} ${value})
endforeach()
add_executable(compat_framework framework.c)
target_link_libraries(compat_framework PRIVATE compat_bundled ${CMAKE_DL_LIBS})
set_target_properties(compat_bundled compat_framework PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(RF_GPU STREQUAL "hip")
  add_subdirectory(wheel)
else()
  add_test(NAME DropIn.OnePreloadReplacesABundledCopyFromAnyFolder
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_SONAME_FILE:ringfence>
            -DDROP_IN=$<TARGET_FILE:ringfence_compat> -DBUNDLED=$<TARGET_FILE:compat_bundled>
            -DFRAMEWORK=$<TARGET_FILE:compat_framework>
            -P ${CMAKE_CURRENT_SOURCE_DIR}/one_preload.cmake)
endif()
if(TARGET ringfence-cli)
  add_dependencies(compat_framework ringfence-cli ringfence_compat)
  rf_python_test(DropIn.Run run_test.py $<TARGET_FILE:ringfence-cli> $<TARGET_FILE:compat_framework>
                 $<TARGET_FILE:compat_bundled>)
endif()

# One program, built against our header and against NCCL's.
set(host_ranks "RINGFENCE_BACKEND=host;RINGFENCE_SOCKET_IFNAME=lo")
add_executable(compat_own_header header.c)
target_include_directories(compat_own_header PRIVATE ${PROJECT_SOURCE_DIR}/include/ringfence/compat)
target_compile_definitions(compat_own_header PRIVATE RF_TEST_OWN_HEADER)
target_compile_options(compat_own_header PRIVATE -Wall -Wextra -pedantic)
target_link_libraries(compat_own_header PRIVATE ringfence_compat ringfence)
add_test(NAME DropIn.AgreesWithItsOwnHeader COMMAND compat_own_header)
set_tests_properties(DropIn.AgreesWithItsOwnHeader PROPERTIES TIMEOUT 60 ENVIRONMENT "${host_ranks}")

if(RF_GPU STREQUAL "cuda" AND EXISTS ${RINGFENCE_CUDA_INCLUDE_DIR}/nvtx3)
  add_library(compat_nvtx_tool MODULE nvtx_tool.c)
  target_include_directories(compat_nvtx_tool SYSTEM PRIVATE ${RINGFENCE_CUDA_INCLUDE_DIR})
  add_test(NAME DropIn.CallsAreNvtxRanges COMMAND compat_own_header)
  set_tests_properties(DropIn.CallsAreNvtxRanges PROPERTIES TIMEOUT 60
    ENVIRONMENT "${host_ranks};NVTX_INJECTION64_PATH=$<TARGET_FILE:compat_nvtx_tool>"
    PASS_REGULAR_EXPRESSION "range: AllReduce 3 bytes, communicator [0-9a-f]+ rank 0")
endif()

find_path(RINGFENCE_NCCL_INCLUDE_DIR nccl.h HINTS ${RINGFENCE_CUDA_INCLUDE_DIR}
          PATHS /usr/local/cuda/include)
if(RINGFENCE_NCCL_INCLUDE_DIR AND EXISTS ${RINGFENCE_NCCL_INCLUDE_DIR}/cuda_runtime.h)
  add_executable(compat_real_header header.c)
  target_include_directories(compat_real_header SYSTEM PRIVATE ${RINGFENCE_NCCL_INCLUDE_DIR})
  target_link_libraries(compat_real_header PRIVATE ringfence_compat ringfence)
  add_test(NAME DropIn.AgreesWithNcclsHeader COMMAND compat_real_header)
else()
  add_test(NAME DropIn.AgreesWithNcclsHeader COMMAND sh -c "echo needs nccl.h; exit 77")
endif()
set_tests_properties(DropIn.AgreesWithNcclsHeader PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 60
                     ENVIRONMENT "${host_ranks}")

# These skip without their package or without a GPU.
if(NOT RF_GPU STREQUAL "none")
  set(launch launch.py --ranks 2 --preload $<TARGET_FILE:ringfence_compat> --needs)
  set(meet --init-method file://{folder}/store)
  rf_python_test(DropIn.PyTorch ${launch} torch ${CMAKE_CURRENT_SOURCE_DIR}/torch_checks.py ${meet})
  rf_python_test(DropIn.PyTorchWithoutBlocking ${launch} torch
                 ${CMAKE_CURRENT_SOURCE_DIR}/torch_checks.py ${meet})
  set_tests_properties(DropIn.PyTorchWithoutBlocking PROPERTIES
                       ENVIRONMENT TORCH_NCCL_USE_COMM_NONBLOCKING=1)
  rf_python_test(DropIn.Jax launch.py --ranks 4 --preload $<TARGET_FILE:ringfence_compat>
                 --needs jax ${CMAKE_CURRENT_SOURCE_DIR}/jax_checks.py {folder})
  set_tests_properties(DropIn.Jax PROPERTIES
                       ENVIRONMENT PYTHONPATH=$<TARGET_FILE_DIR:ringfence_compat>/python)
  rf_python_test(DropIn.PyTorchLosesAPeer launch.py --ranks 1
                 --preload $<TARGET_FILE:ringfence_compat> --needs torch
                 ${CMAKE_CURRENT_SOURCE_DIR}/torch_faults.py)
  rf_python_test(DropIn.CuPy ${launch} cupy ${CMAKE_CURRENT_SOURCE_DIR}/cupy_checks.py {folder})
  rf_python_test(Examples.PyTorchDdp ${launch} torch
                 ${PROJECT_SOURCE_DIR}/examples/pytorch_ddp.py ${meet})
endif()
