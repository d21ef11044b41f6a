if(NOT TARGET rf_api)
  return()
endif()

rf_test(collectives_test
  SOURCES communicators_test.cpp groups_test.cpp huge_test.cpp matrix_test.cpp numbers_test.cpp
          pairs_test.cpp sequences_test.cpp streams_test.cpp
  USES rf_test_support)
