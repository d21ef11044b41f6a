add_library(rf_fake_system STATIC fake_system.cpp)
target_include_directories(rf_fake_system PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rf_fake_system PUBLIC rf_topology)
target_compile_definitions(rf_fake_system PRIVATE
  RF_TOPOLOGY_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/data")

rf_test(topology_test
  SOURCES file_test.cpp live_test.cpp rdma_ports_test.cpp search_test.cpp
  USES rf_fake_system)
