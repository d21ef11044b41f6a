# Chooses the GPU backend from the toolchains that are installed. No GPU is asked.
#
#   RF_GPU             hip, cuda or none
#   RF_GPU_TARGETS     the list of GPUs that get code
#   rf_gpu_runtime     the runtime's headers and libraries, and the macros RF_GPU_{HIP,CUDA,NONE} and
#                      RF_GPU_TARGETS, for sources that the host compiler builds
#   rf_add_kernels()   compiles .hip files into a target
#
# Kernels are custom commands rather than a CMake language: a language would have to be enabled by
# every project that adds this one, and CMake's HIP support misses distributions' layouts.

include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Hip.cmake)

if(NOT RINGFENCE_GPU MATCHES "^(auto|hip|cuda|none)$")
  message(FATAL_ERROR "RINGFENCE_GPU is '${RINGFENCE_GPU}': use auto, hip, cuda or none")
endif()
string(REGEX MATCHALL "[^;, ]+" RF_GPU_TARGETS "${RINGFENCE_GPU_TARGETS}")
list(REMOVE_DUPLICATES RF_GPU_TARGETS)

# Naming a target asks for its vendor.
set(RF_GPU ${RINGFENCE_GPU})
if(RF_GPU STREQUAL "auto" AND RF_GPU_TARGETS MATCHES "^gfx")
  set(RF_GPU hip)
elseif(RF_GPU STREQUAL "auto" AND RF_GPU_TARGETS)
  set(RF_GPU cuda)
endif()

# Each rf_use_VENDOR sets `missing` to the reason why it cannot be used. Or it fills rf_gpu_runtime
# and sets RF_GPU_TARGETS, RF_KERNEL_COMPILER, RF_KERNEL_FLAGS and RF_KERNEL_TARGET_FLAGS.
add_library(rf_gpu_libraries INTERFACE) # apart, so that linking kernels changes no compiler flag
add_library(rf_gpu_runtime INTERFACE)
target_link_libraries(rf_gpu_runtime INTERFACE rf_gpu_libraries)
foreach(vendor hip cuda)
  if(RF_GPU STREQUAL "auto" OR RF_GPU STREQUAL "${vendor}")
    set(missing "")
    cmake_language(CALL rf_use_${vendor})
    if(NOT missing)
      set(RF_GPU ${vendor})
    elseif(RF_GPU STREQUAL "auto")
      message(STATUS "Ringfence: no ${vendor} backend: ${missing}")
    else()
      message(FATAL_ERROR "Ringfence cannot build the ${vendor} backend: ${missing}")
    endif()
  endif()
endforeach()

if(RF_GPU MATCHES "^(auto|none)$")
  set(RF_GPU none)
  set(RF_GPU_TARGETS "")
  message(STATUS "Ringfence: host backend only")
else()
  message(STATUS "Ringfence: ${RF_GPU} backend for ${RF_GPU_TARGETS}, by ${RF_KERNEL_COMPILER}")
endif()

string(TOUPPER RF_GPU_${RF_GPU} vendor_macro)
list(JOIN RF_GPU_TARGETS " " targets_text)
target_compile_definitions(rf_gpu_runtime INTERFACE ${vendor_macro}=1 RF_GPU_TARGETS="${targets_text}")
list(APPEND RF_KERNEL_FLAGS -std=c++20 -O3 -DNDEBUG -D${vendor_macro}=1
     -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)

# rf_add_kernels(TARGET FILES...) does nothing in a build without a GPU backend. The target's
# properties RF_KERNEL_SOURCES and RF_KERNEL_OBJECTS list what it compiled.
function(rf_add_kernels target)
  if(RF_GPU STREQUAL "none")
    return()
  endif()
  set(target_flags ${RF_KERNEL_TARGET_FLAGS})
  set(compiled_for "${targets_text}")
  string(FIND ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src/ in_library)
  if(RINGFENCE_HIP_PROGRAM_TARGET AND RF_GPU STREQUAL "hip" AND NOT in_library EQUAL 0)
    set(compiled_for ${RINGFENCE_HIP_PROGRAM_TARGET})
    set(target_flags --offload-arch=${compiled_for})
  endif()
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source FILENAME name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.${name}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${RF_KERNEL_COMPILER} ${RF_KERNEL_FLAGS} ${target_flags}
              "-DRF_GPU_TARGETS=\"${targets_text}\"" -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${RF_GPU} object ${name} for ${compiled_for}"
      VERBATIM)
    target_sources(${target} PRIVATE ${object})
    set_property(TARGET ${target} APPEND PROPERTY RF_KERNEL_SOURCES ${source})
    set_property(TARGET ${target} APPEND PROPERTY RF_KERNEL_OBJECTS ${object})
    target_link_libraries(${target} PRIVATE rf_gpu_libraries)
  endforeach()
endfunction()
