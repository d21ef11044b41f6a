if(NOT TARGET rf_api)
  return()
endif()

if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_test(NAME limits COMMAND sh -c "echo a sanitizer cannot run at these limits; exit 77")
  set_tests_properties(limits PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

rf_test(limits_test SOURCES creation_test.cpp processes.cpp threads_test.cpp ulimit_test.cpp
  USES rf_api)
target_compile_definitions(limits_test PRIVATE RF_TEST_UCX=$<BOOL:${RF_HAVE_UCX}>)
