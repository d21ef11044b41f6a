# How the folders of src/ and their tests are declared. Nothing here reaches a parent project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON) # a build folder can be moved to the machine with the GPUs
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # ROCm is seldom on the loader's path

# Most of the compiler's time goes to the standard headers, so a target's sources are compiled as one
# file: several times quicker. Names in anonymous namespaces must therefore differ within a folder.
# Other build types keep the files apart, for those who change one at a time.
if(NOT DEFINED CMAKE_UNITY_BUILD AND CMAKE_BUILD_TYPE STREQUAL "Release")
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# GCC takes an included source for a header.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# Fused multiply-adds would make the bits of a result depend on the device.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off>")
if(RINGFENCE_WERROR)
  add_compile_options(-Werror)
endif()

# rf_component(NAME SOURCES ... [KERNELS ...] [USES ...]) makes the static library rf_NAME.
# KERNELS are HIP sources, built only with a GPU backend.
function(rf_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;KERNELS;USES")
  add_library(rf_${name} STATIC ${arg_SOURCES})
  target_include_directories(rf_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  # The vendor's headers and macros stop at the component that asks for them.
  if(rf_gpu_runtime IN_LIST arg_USES)
    list(REMOVE_ITEM arg_USES rf_gpu_runtime)
    target_link_libraries(rf_${name} PRIVATE rf_gpu_runtime)
  endif()
  target_link_libraries(rf_${name} PUBLIC ${arg_USES})
  rf_add_kernels(rf_${name} ${arg_KERNELS})
  set_property(GLOBAL APPEND PROPERTY RF_COMPONENTS rf_${name})
endfunction()

# rf_test(NAME SOURCES ... [KERNELS ...] [USES ...]) makes a GoogleTest program and lists its tests
# with CTest.
function(rf_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;KERNELS;USES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  rf_add_kernels(${name} ${arg_KERNELS})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

# rf_add_folders(PATTERN...) adds each matching folder that has a CMakeLists.txt.
function(rf_add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
  foreach(pattern IN LISTS patterns)
    file(GLOB lists CONFIGURE_DEPENDS ${pattern})
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH folder)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# rf_python_test(NAME SCRIPT ARGUMENTS...) lists a script with CTest, as skipped without Python.
function(rf_python_test name script)
  find_program(RINGFENCE_PYTHON python3)
  if(RINGFENCE_PYTHON)
    add_test(NAME ${name} COMMAND ${RINGFENCE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  else()
    add_test(NAME ${name} COMMAND sh -c "echo needs python3; exit 77")
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()
