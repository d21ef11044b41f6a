add_library(rf_test_meshes STATIC meshes.cpp)
target_include_directories(rf_test_meshes PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rf_test_meshes PUBLIC rf_bootstrap GTest::gtest)

rf_test(bootstrap_test
  SOURCES detached_test.cpp gathering_test.cpp meeting_test.cpp messages_test.cpp poll_set_test.cpp
          wire_test.cpp
  USES rf_test_meshes)
