# rf_ranks_test(NAME SOURCES ... KERNELS ... USES ... RACES FILTER) is rf_test for programs that start ranks.
#
# Under a sanitizer, starting the processes costs more than most tests do, so CTest gets a few shards
# that keep their workers. ThreadSanitizer sees nothing between processes, and is slow: it runs the
# tests that RACES selects.
function(rf_ranks_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RACES" "SOURCES;KERNELS;USES")
  if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
    rf_test(${name} SOURCES ${arg_SOURCES} KERNELS ${arg_KERNELS} USES rf_test_support ${arg_USES})
    return()
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE -O0) # the work is in the harness and the library
  target_link_libraries(${name} PRIVATE rf_test_support ${arg_USES} GTest::gtest_main)
  set(filter "*/host_*")
  if(CMAKE_CXX_FLAGS_SANITIZE MATCHES "thread")
    set(filter ${arg_RACES})
  endif()
  foreach(shard RANGE 4)
    add_test(NAME ${name}.${shard} COMMAND ${name} --gtest_filter=${filter})
    set_tests_properties(${name}.${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=5;GTEST_SHARD_INDEX=${shard}" TIMEOUT 600)
  endforeach()
endfunction()
