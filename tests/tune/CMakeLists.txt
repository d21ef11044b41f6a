if(NOT TARGET rf_tune)
  return()
endif()

rf_test(tune_test SOURCES file_test.cpp search_test.cpp USES rf_tune rf_fake_system)
target_compile_definitions(tune_test PRIVATE RF_FORMAT_1="${CMAKE_CURRENT_SOURCE_DIR}/data/format-1.json")
add_dependencies(tune_test ringfence-cli ringfence-bench)
rf_python_test(Program.Tune tune_test.py $<TARGET_FILE:ringfence-cli> $<TARGET_FILE:ringfence-bench>)
