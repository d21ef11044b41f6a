if(NOT TARGET rf_api)
  return()
endif()

find_package(nlohmann_json REQUIRED)
rf_test(faults_test
  SOURCES buffers_test.cpp chaos_test.cpp devices_test.cpp faults.cpp lifetime_test.cpp
          mismatch_test.cpp peers_test.cpp recorder_test.cpp resources.cpp soak_test.cpp
  USES rf_test_support rf_odd_memory nlohmann_json::nlohmann_json)
