# Moves the libraries, and checks that one LD_PRELOAD replaces a framework's own NCCL.
file(REMOVE_RECURSE moved)
file(COPY ${LIBRARY} DESTINATION moved FOLLOW_SYMLINK_CHAIN)
file(COPY ${DROP_IN} DESTINATION moved/ringfence/compat)
cmake_path(GET DROP_IN FILENAME name)
file(REAL_PATH moved moved)

execute_process(COMMAND ${FRAMEWORK} ${BUNDLED} OUTPUT_VARIABLE without COMMAND_ERROR_IS_FATAL ANY)
set(ENV{ASAN_OPTIONS} "$ENV{ASAN_OPTIONS}:verify_asan_link_order=0")
set(ENV{LD_PRELOAD} ${moved}/ringfence/compat/${name})
set(ENV{LD_DEBUG} libs)
execute_process(COMMAND ${FRAMEWORK} ${BUNDLED} OUTPUT_VARIABLE with ERROR_VARIABLE loader
                COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE moved)

if(NOT without STREQUAL "bundled\n" OR NOT with STREQUAL "drop-in\n")
  message(FATAL_ERROR "without the preload it used '${without}', and with it '${with}'")
endif()
if(NOT loader MATCHES "calling init: [^\n]*/moved/[^\n]*libringfence")
  message(FATAL_ERROR "libringfence didn't come from the moved folder:\n${loader}")
endif()
