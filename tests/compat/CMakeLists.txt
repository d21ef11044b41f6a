if(NOT TARGET ringfence_compat)
  return()
endif()

rf_test(compat_test SOURCES compat_test.cpp recovery_test.cpp USES ringfence_compat ${CMAKE_DL_LIBS})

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
add_test(NAME DropIn.OnePreloadReplacesABundledCopyFromAnyFolder
  COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_SONAME_FILE:ringfence>
          -DDROP_IN=$<TARGET_FILE:ringfence_compat> -DBUNDLED=$<TARGET_FILE:compat_bundled>
          -DFRAMEWORK=$<TARGET_FILE:compat_framework>
          -P ${CMAKE_CURRENT_SOURCE_DIR}/one_preload.cmake)

find_path(RINGFENCE_NCCL_INCLUDE_DIR nccl.h HINTS ${RINGFENCE_CUDA_INCLUDE_DIR}
          PATHS /usr/local/cuda/include)
if(RINGFENCE_NCCL_INCLUDE_DIR AND EXISTS ${RINGFENCE_NCCL_INCLUDE_DIR}/cuda_runtime.h)
  add_executable(compat_real_header real_header.c)
  target_include_directories(compat_real_header SYSTEM PRIVATE ${RINGFENCE_NCCL_INCLUDE_DIR})
  target_link_libraries(compat_real_header PRIVATE ringfence_compat ringfence)
  add_test(NAME DropIn.AgreesWithNcclsHeader COMMAND compat_real_header)
else()
  add_test(NAME DropIn.AgreesWithNcclsHeader COMMAND sh -c "echo needs nccl.h; exit 77")
endif()
set_tests_properties(DropIn.AgreesWithNcclsHeader PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 60
                     ENVIRONMENT "RINGFENCE_BACKEND=host;RINGFENCE_SOCKET_IFNAME=lo")

# These skip without their package or without a GPU.
if(NOT RF_GPU STREQUAL "none")
  set(launch launch.py --ranks 2 --preload $<TARGET_FILE:ringfence_compat> --needs)
  set(meet --init-method file://{folder}/store)
  rf_python_test(DropIn.PyTorch ${launch} torch ${CMAKE_CURRENT_SOURCE_DIR}/torch_checks.py ${meet})
  rf_python_test(DropIn.PyTorchLosesAPeer launch.py --ranks 1
                 --preload $<TARGET_FILE:ringfence_compat> --needs torch
                 ${CMAKE_CURRENT_SOURCE_DIR}/torch_faults.py)
  rf_python_test(DropIn.CuPy ${launch} cupy ${CMAKE_CURRENT_SOURCE_DIR}/cupy_checks.py {folder})
  rf_python_test(Examples.PyTorchDdp ${launch} torch
                 ${PROJECT_SOURCE_DIR}/examples/pytorch_ddp.py ${meet})
endif()
