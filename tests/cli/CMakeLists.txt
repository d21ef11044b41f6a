if(NOT TARGET ringfence-cli)
  return()
endif()

rf_test(doctor_test SOURCES doctor_test.cpp USES rf_cli rf_fake_system)

foreach(group Usage Topo Plan Doctor)
  rf_python_test(Program.${group} program_test.py $<TARGET_FILE:ringfence-cli> ${group})
endforeach()
