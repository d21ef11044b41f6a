if(NOT TARGET rf_api)
  return()
endif()

include(../support/RanksTest.cmake)
rf_ranks_test(collectives_test
  SOURCES communicators_test.cpp fnuz_test.cpp groups_test.cpp huge_test.cpp matrix_test.cpp
          numbers_test.cpp pairs_test.cpp paths_test.cpp progress_test.cpp sequences_test.cpp
          simulation_test.cpp streams_test.cpp suspension_test.cpp
  RACES "*/host_4_threads:*/host_16_threads:Comm*threads_nodes*:Pairs*threads_nodes*:Paths*threads_nodes*:Seq*threads_nodes*")
