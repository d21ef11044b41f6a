include(network/network.cmake)

set(stand_ins)
if(RF_GPU STREQUAL "none")
  set(stand_ins no_kernels.cpp)
endif()

rf_component(transport
  SOURCES arena.cpp links.cpp peer_inboxes.cpp ${stand_ins}
  KERNELS fill.hip
  USES rf_network rf_bootstrap rf_topology rf_platform)
