cmake_minimum_required(VERSION 3.22)
project(ringfence VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Checked collective communication for GPUs and CPUs")

include(cmake/Components.cmake)
include(CTest)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

foreach(folder base platform tracker topology schedule bootstrap transport executor comm api compat)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()
file(GLOB lists CONFIGURE_DEPENDS tools/*/CMakeLists.txt bench/CMakeLists.txt examples/CMakeLists.txt
     tests/*/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
