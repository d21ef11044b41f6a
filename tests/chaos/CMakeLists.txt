if(NOT TARGET rf_api)
  return()
endif()

find_package(CLI11 REQUIRED)
add_executable(chaos main.cpp member.cpp plan.cpp)
target_link_libraries(chaos PRIVATE rf_test_support CLI11::CLI11)
if(RF_HAVE_UCX)
  add_test(NAME Chaos.SurvivorsRecoverWithTheSameMembersAndRightSums
           COMMAND chaos --faults 80 --jobs 16 --most-ranks 12)
else()
  add_test(NAME Chaos.SurvivorsRecoverWithTheSameMembersAndRightSums
           COMMAND sh -c "echo needs UCX; exit 77")
endif()
set_tests_properties(Chaos.SurvivorsRecoverWithTheSameMembersAndRightSums PROPERTIES
  SKIP_RETURN_CODE 77 TIMEOUT 300 PROCESSORS 2)
