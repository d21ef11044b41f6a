# The C++ program is the same source under another name.
configure_file(pins.c pins.cpp COPYONLY)
add_executable(abi_c99 pins.c)
add_executable(abi_cxx ${CMAKE_CURRENT_BINARY_DIR}/pins.cpp)
foreach(program abi_c99 abi_cxx)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 11
                        UNITY_BUILD OFF)
  target_compile_options(${program} PRIVATE -Wall -Wextra -pedantic -Werror)
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE ringfence::ringfence)
endforeach()

add_test(NAME Abi.HeaderAloneInC99MatchesThePins COMMAND abi_c99)
add_test(NAME Abi.HeaderAloneInCxx11MatchesThePins COMMAND abi_cxx)
rf_python_test(Abi.LibrariesExportThePinnedNames check_library.py $<TARGET_FILE_DIR:ringfence>)
