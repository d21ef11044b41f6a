# rf_network carries links between nodes. It loads UCX when it is first needed, so nothing links it.
if(RF_HAVE_UCX)
  set(network_sources endpoint.cpp gpu_copier.cpp peers.cpp pool.cpp proxy.cpp registration.cpp
                      ucx_context.cpp ucx_library.cpp ucx_thread.cpp worker.cpp worker_thread.cpp
                      workers.cpp)
else()
  set(network_sources absent.cpp pool.cpp)
endif()
list(TRANSFORM network_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
rf_component(network SOURCES ${network_sources}
  USES rf_bootstrap rf_topology rf_platform ${CMAKE_DL_LIBS})

if(RF_HAVE_UCX)
  cmake_path(GET RINGFENCE_UCP_LIBRARY PARENT_PATH ucp_folder)
  target_compile_definitions(rf_network PRIVATE RF_UCP_FOLDER="${ucp_folder}")
  target_link_libraries(rf_network PRIVATE rf_ucx)
endif()
