rf_test(schedule_test
  SOURCES placements.cpp proof.cpp proof_messages.cpp proof_values.cpp cost_test.cpp proof_test.cpp
          schedule_test.cpp
  USES rf_schedule)

if(TARGET ringfence-cli)
  rf_test(plan_test SOURCES plan_test.cpp USES rf_cli rf_fake_system)
endif()
