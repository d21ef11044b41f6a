# Fails if an object compiled for a wider instruction set defines any function but its entry point.
# The linker keeps one copy of an inline function, and that one would crash an older CPU.
list(FILTER OBJECTS INCLUDE REGEX "loops_avx")
if(NOT OBJECTS)
  message("skipped: this build has no x86 loops")
endif()
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${object}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [TW] [^\n]*" functions "${symbols}")
  if(NOT functions MATCHES "^ T rf::cpu::reduce_avx[0-9]+\\([^;]*$")
    message(FATAL_ERROR "${object} must define its entry point alone, but has:\n${symbols}")
  endif()
endforeach()
