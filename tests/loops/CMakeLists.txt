if(NOT TARGET rf_loops)
  include(${PROJECT_SOURCE_DIR}/src/executor/cpu/loops.cmake)
endif()

rf_test(loops_test SOURCES loops_test.cpp reference.cpp USES rf_loops)

add_test(NAME Loops.WiderInstructionSetsShareNoCode
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:rf_loops>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/shares_no_code.cmake)
set_tests_properties(Loops.WiderInstructionSetsShareNoCode PROPERTIES
  SKIP_REGULAR_EXPRESSION "skipped: ")
