if(NOT TARGET rf_api)
  return()
endif()

add_library(rf_test_support STATIC
  batch.cpp board.cpp call.cpp cases.cpp comm.cpp job.cpp options.cpp participant.cpp pattern.cpp rank.cpp
  reference.cpp resources.cpp sum.cpp worker.cpp)
target_include_directories(rf_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rf_test_support PUBLIC rf_api GTest::gtest)
