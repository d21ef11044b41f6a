find_package(CLI11 REQUIRED)

# All but the command line, so that the tests can link it too.
add_library(rf_cli STATIC
  doctor.cpp doctor_drivers.cpp doctor_kernel.cpp doctor_network.cpp doctor_runtime.cpp
  doctor_settings.cpp doctor_transfers.cpp json.cpp plan.cpp plan_report.cpp plan_request.cpp
  svg.cpp test_ranks.cpp topo.cpp topo_dot.cpp topo_svg.cpp topo_text.cpp)
target_include_directories(rf_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rf_cli PUBLIC rf_schedule rf_topology rf_nccl_environment)

if(NOT TARGET rf_api)
  return()
endif()
target_link_libraries(rf_cli PUBLIC rf_api rf_network)

add_executable(ringfence-cli main.cpp preload.cpp)
target_link_libraries(ringfence-cli PRIVATE rf_cli rf_tune CLI11::CLI11)
set_target_properties(ringfence-cli PROPERTIES OUTPUT_NAME ringfence)
if(RINGFENCE_INSTALL)
  install(TARGETS ringfence-cli DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
