if(NOT TARGET rf_api)
  return()
endif()

include(../support/RanksTest.cmake)
rf_ranks_test(faults_test
  SOURCES buffers_test.cpp chaos_test.cpp colocated_test.cpp devices_test.cpp faults.cpp
          zero_copy_test.cpp lifetime_test.cpp mismatch_test.cpp peers_test.cpp recorder_test.cpp
          recovery_test.cpp results_test.cpp soak_test.cpp
  USES rf_odd_memory
  RACES "*/host_2_threads:Peers*/host_3_processes:Signals*/host_3_processes")
