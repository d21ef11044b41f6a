# The AMD toolchain. Gpu.cmake says what rf_use_hip sets.

set(RF_AMD_TARGETS gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201)

# Sets `refusal` to what the compiler says against a target, or to nothing. Leaving out the headers
# makes this quick, and it still needs the linker and device libraries that match.
function(rf_probe_hip compiler target)
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/probe.hip)
  file(WRITE ${probe} "__attribute__((device)) void probe() {}\n")
  execute_process(
    COMMAND ${compiler} ${ARGN} -nogpuinc --cuda-device-only --offload-arch=${target} -c ${probe}
            -o ${probe}.o
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE said TIMEOUT 60)
  set(refusal "" PARENT_SCOPE)
  if(failed)
    set(refusal "${compiler} cannot build for ${target} (${failed}): ${said}" PARENT_SCOPE)
  endif()
endfunction()

# Sets `compilers` to those worth trying, best first.
function(rf_list_hip_compilers root)
  if(CMAKE_HIP_COMPILER)
    set(names ${CMAKE_HIP_COMPILER})
  elseif(NOT "$ENV{HIPCXX}" STREQUAL "")
    set(names $ENV{HIPCXX})
  else()
    # A distribution's device libraries suit the oldest clang that can read them. Those that the
    # user names are there to get newer targets.
    foreach(version RANGE 15 30)
      list(APPEND names clang++-${version})
    endforeach()
    if(RINGFENCE_HIP_DEVICE_LIBS)
      list(REVERSE names)
    endif()
    set(names ${root}/llvm/bin/clang++ ${root}/lib/llvm/bin/clang++ ${names} clang++)
  endif()
  set(found "")
  foreach(name IN LISTS names)
    unset(rf_path)
    find_program(rf_path ${name} NO_CACHE)
    if(rf_path)
      list(APPEND found ${rf_path})
    endif()
  endforeach()
  set(compilers ${found} PARENT_SCOPE)
endfunction()

function(rf_use_hip)
  find_path(RINGFENCE_HIP_INCLUDE_DIR hip/hip_version.h
            HINTS ${ROCM_PATH} ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
  if(NOT RINGFENCE_HIP_INCLUDE_DIR)
    set(missing "HIP's headers weren't found; install ROCm, or set ROCM_PATH" PARENT_SCOPE)
    return()
  endif()
  cmake_path(GET RINGFENCE_HIP_INCLUDE_DIR PARENT_PATH root)

  # HIP's ABI changes between versions, so the libraries must come from the headers' own prefix.
  set(beside PATHS ${root} PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
  find_library(RINGFENCE_HIP_LIBRARY amdhip64 ${beside})
  find_library(RINGFENCE_HSA_LIBRARY hsa-runtime64 HINTS ${root} PATH_SUFFIXES lib lib64)
  find_path(RINGFENCE_HSA_INCLUDE_DIR hsa/hsa_ext_amd.h HINTS ${root}/include)
  if(NOT RINGFENCE_HIP_LIBRARY OR NOT RINGFENCE_HSA_LIBRARY OR NOT RINGFENCE_HSA_INCLUDE_DIR)
    set(missing "${root} has HIP's headers, but lacks libamdhip64, libhsa-runtime64 or hsa/hsa.h"
        PARENT_SCOPE)
    return()
  endif()
  file(READ ${RINGFENCE_HIP_INCLUDE_DIR}/hip/hip_version.h header)
  string(REGEX MATCH "HIP_VERSION_MAJOR +([0-9]+).*define HIP_VERSION_MINOR +([0-9]+)" _ "${header}")
  set(version ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})

  set(flags -x hip --rocm-path=${root})
  if(RINGFENCE_HIP_DEVICE_LIBS)
    list(APPEND flags --rocm-device-lib-path=${RINGFENCE_HIP_DEVICE_LIBS})
  endif()
  # clang looks under --rocm-path last, after any other HIP that the distribution has installed.
  set(header_flags "")
  if(NOT RINGFENCE_HIP_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(header_flags -isystem ${RINGFENCE_HIP_INCLUDE_DIR})
  endif()
  if(version VERSION_LESS 6)
    include(${PROJECT_SOURCE_DIR}/cmake/hip5/Hip5.cmake)
  else()
    # A newer clang's default is a format that early ROCm 6 cannot load.
    list(APPEND flags -mcode-object-version=5)
  endif()

  rf_list_hip_compilers(${root})
  set(refusal "no clang++ was found; name one in CMAKE_HIP_COMPILER")
  foreach(compiler IN LISTS compilers)
    rf_probe_hip(${compiler} gfx90a ${flags})
    if(NOT refusal)
      set(RF_KERNEL_COMPILER ${compiler})
      break()
    endif()
  endforeach()
  if(refusal)
    set(missing "${refusal}" PARENT_SCOPE)
    return()
  endif()

  set(wanted ${RF_GPU_TARGETS})
  if(NOT wanted)
    set(wanted ${RF_AMD_TARGETS})
  endif()
  set(targets "")
  foreach(target IN LISTS wanted)
    rf_probe_hip(${RF_KERNEL_COMPILER} ${target} ${flags})
    if(NOT refusal)
      list(APPEND targets ${target})
    elseif(RF_GPU_TARGETS)
      set(missing "check RINGFENCE_GPU_TARGETS. ${refusal}" PARENT_SCOPE)
      return()
    else()
      message(STATUS "Ringfence: leaving out ${target}, which this toolchain cannot build")
    endif()
  endforeach()
  list(TRANSFORM targets PREPEND --offload-arch= OUTPUT_VARIABLE target_flags)

  # Fused multiply-adds and flushed denormals would give other bits than the CPU's loops.
  list(APPEND flags ${header_flags} -ffp-contract=off -fno-gpu-flush-denormals-to-zero -fPIC
       -fvisibility=hidden -Wall -Wextra)
  # Values hoisted out of the interpreter's outer loops would hold some 45 more vector registers,
  # and bring the largest kernel to the brink of spilling.
  list(APPEND flags -mllvm -disable-machine-licm)
  # An older clang unrolls large loops only in part, which leaves their arrays in scratch memory.
  list(APPEND flags -mllvm -pragma-unroll-threshold=131072)
  if(RINGFENCE_KERNEL_LINES)
    list(APPEND flags -gline-tables-only)
  endif()
  if(RINGFENCE_WERROR)
    list(APPEND flags -Werror)
  endif()

  target_compile_definitions(rf_gpu_runtime INTERFACE __HIP_PLATFORM_AMD__)
  target_include_directories(rf_gpu_runtime SYSTEM INTERFACE ${RINGFENCE_HIP_INCLUDE_DIR}
                             ${RINGFENCE_HSA_INCLUDE_DIR})
  target_link_libraries(rf_gpu_libraries INTERFACE ${RINGFENCE_HIP_LIBRARY} ${RINGFENCE_HSA_LIBRARY}
                        ${CMAKE_DL_LIBS})
  message(STATUS "Ringfence: HIP ${version} from ${root}")
  string(REGEX MATCH "^[0-9]+" major ${version})
  set(RF_HIP_MAJOR ${major} PARENT_SCOPE)
  set(RF_GPU_TARGETS ${targets} PARENT_SCOPE)
  set(RF_KERNEL_COMPILER ${RF_KERNEL_COMPILER} PARENT_SCOPE)
  set(RF_KERNEL_FLAGS ${flags} PARENT_SCOPE)
  set(RF_KERNEL_TARGET_FLAGS ${target_flags} PARENT_SCOPE)
endfunction()
