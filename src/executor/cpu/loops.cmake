# The CPU's inner loops: rf_loops.
set(loops ${CMAKE_CURRENT_LIST_DIR}/loops)
rf_component(loops SOURCES ${loops}.cpp ${loops}_portable.cpp USES rf_base)

# They are optimized in every build type, since debug and sanitizer runs would otherwise crawl, and
# keep IEEE arithmetic whatever flags an enclosing project sets.
target_compile_options(rf_loops PRIVATE -O2 -fno-fast-math -ffp-contract=off)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  target_sources(rf_loops PRIVATE ${loops}_avx2.cpp ${loops}_avx512.cpp)
  target_compile_definitions(rf_loops PRIVATE RF_LOOPS_X86)
  set_source_files_properties(${loops}_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(${loops}_avx512.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
endif()
