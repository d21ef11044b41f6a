# The system's libraries, as the interface targets rf_hwloc and rf_ucx. The build downloads nothing.

find_package(Threads REQUIRED)

# Headers only: src/base compiles what it needs of fmt, so the library doesn't link it.
find_path(RINGFENCE_FMT_INCLUDE_DIR fmt/format.h)
if(NOT RINGFENCE_FMT_INCLUDE_DIR)
  message(FATAL_ERROR "Ringfence needs fmt's headers: install libfmt-dev, or add their prefix to "
                      "CMAKE_PREFIX_PATH")
endif()
include_directories(SYSTEM ${RINGFENCE_FMT_INCLUDE_DIR})

find_path(RINGFENCE_JSON_INCLUDE_DIR nlohmann/json.hpp)
if(NOT RINGFENCE_JSON_INCLUDE_DIR)
  message(FATAL_ERROR "Ringfence needs nlohmann/json's headers: install nlohmann-json3-dev, or add "
                      "their prefix to CMAKE_PREFIX_PATH")
endif()
include_directories(SYSTEM ${RINGFENCE_JSON_INCLUDE_DIR})

find_path(RINGFENCE_HWLOC_INCLUDE_DIR hwloc.h)
find_library(RINGFENCE_HWLOC_LIBRARY hwloc)
if(NOT RINGFENCE_HWLOC_INCLUDE_DIR OR NOT RINGFENCE_HWLOC_LIBRARY)
  message(FATAL_ERROR "Ringfence needs hwloc 2: install libhwloc-dev, or add its prefix to "
                      "CMAKE_PREFIX_PATH")
endif()
add_library(rf_hwloc INTERFACE)
target_include_directories(rf_hwloc SYSTEM INTERFACE ${RINGFENCE_HWLOC_INCLUDE_DIR})
target_link_libraries(rf_hwloc INTERFACE ${RINGFENCE_HWLOC_LIBRARY})

# rf_ucx always exists. With UCX it has the headers and the macro RF_HAVE_UCX, but no library: that
# is loaded when a job first spans nodes.
add_library(rf_ucx INTERFACE)
set(RF_HAVE_UCX OFF)
string(TOUPPER "${RINGFENCE_UCX}" ucx_choice)
if(NOT ucx_choice MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|YES|NO|1|0)$")
  message(FATAL_ERROR "RINGFENCE_UCX is '${RINGFENCE_UCX}': use auto, ON or OFF")
endif()
if(RINGFENCE_UCX)
  find_path(RINGFENCE_UCX_INCLUDE_DIR ucp/api/ucp.h)
  find_library(RINGFENCE_UCP_LIBRARY ucp)
  if(RINGFENCE_UCX_INCLUDE_DIR AND RINGFENCE_UCP_LIBRARY)
    set(RF_HAVE_UCX ON)
    target_compile_definitions(rf_ucx INTERFACE RF_HAVE_UCX=1)
    target_include_directories(rf_ucx SYSTEM INTERFACE ${RINGFENCE_UCX_INCLUDE_DIR})
  elseif(NOT ucx_choice STREQUAL "AUTO")
    message(FATAL_ERROR "RINGFENCE_UCX is on, but UCX wasn't found: install libucx-dev, or add its "
                        "prefix to CMAKE_PREFIX_PATH")
  endif()
endif()
if(RF_HAVE_UCX)
  message(STATUS "Ringfence: UCX from ${RINGFENCE_UCP_LIBRARY}")
else()
  message(STATUS "Ringfence: no UCX, so this build serves one node")
endif()

# The library links no MPI. The benchmark, an example and tests use MPI::MPI_C where it exists.
if(RINGFENCE_PROGRAMS OR BUILD_TESTING)
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    set_property(TARGET MPI::MPI_C APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS
                 OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  else()
    message(STATUS "Ringfence: no MPI, so ringfence-bench only starts its own ranks")
  endif()
endif()
