# What a user can choose. docs/building.md describes each.

set(RINGFENCE_GPU auto CACHE STRING "GPU backend: auto, hip, cuda or none")
set_property(CACHE RINGFENCE_GPU PROPERTY STRINGS auto hip cuda none)
set(RINGFENCE_GPU_TARGETS "" CACHE STRING "GPUs to compile for, as in gfx90a;gfx942 or sm_90")
set(RINGFENCE_HIP_DEVICE_LIBS "" CACHE PATH "Folder with ocml.bc, if not the compiler's own")
set(RINGFENCE_UCX auto CACHE STRING "UCX, for jobs of several nodes: auto, ON or OFF")
set_property(CACHE RINGFENCE_UCX PROPERTY STRINGS auto ON OFF)
option(RINGFENCE_PROGRAMS "Build ringfence and ringfence-bench" ${PROJECT_IS_TOP_LEVEL})
option(RINGFENCE_DROP_IN "Build the NCCL or RCCL drop-in" ${PROJECT_IS_TOP_LEVEL})
option(RINGFENCE_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(RINGFENCE_KERNEL_LINES "Give kernels line tables, for profilers and tests/isa" OFF)
option(RINGFENCE_QUICK_BUILD "Optimize the programs and the tests only lightly" OFF)
option(RINGFENCE_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the examples and the microbenchmarks" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed, under the prefix")
else()
  # A parent project's switch is about its own tests. This hides it from our folders only.
  set(BUILD_TESTING OFF)
endif()

if(RINGFENCE_INSTALL)
  include(GNUInstallDirs)
endif()
