rf_component(network SOURCES ${CMAKE_CURRENT_LIST_DIR}/network_absent.cpp USES rf_bootstrap)
