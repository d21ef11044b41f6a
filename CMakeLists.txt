cmake_minimum_required(VERSION 3.22)

file(STRINGS include/ringfence/ringfence.h version REGEX "^#define RF_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
project(ringfence VERSION ${version} LANGUAGES C CXX
        DESCRIPTION "Checked collective communication for GPUs and CPUs")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Gpu.cmake)
include(cmake/Components.cmake)

# Lowest first: a folder may include only those before it.
set(RF_LAYERS base platform tracker topology schedule bootstrap transport executor comm api)
foreach(folder IN LISTS RF_LAYERS)
  add_subdirectory(src/${folder})
endforeach()
include(cmake/Libraries.cmake)
add_subdirectory(src/compat)

if(RINGFENCE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(RINGFENCE_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()

if(RINGFENCE_QUICK_BUILD)
  add_compile_options(-O0)
endif()
if(RINGFENCE_PROGRAMS)
  rf_add_folders(tools/*)
endif()
# Tests compute their references, but under a sanitizer optimizing them takes longer than that.
if(RINGFENCE_QUICK_BUILD AND NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_compile_options(-Og)
endif()
if(BUILD_TESTING)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  rf_add_folders(bench examples tests/*)
endif()
