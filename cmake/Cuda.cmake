# The NVIDIA toolchain. Gpu.cmake says what rf_use_cuda sets.

function(rf_use_cuda)
  if(CMAKE_CUDA_COMPILER)
    set(nvcc ${CMAKE_CUDA_COMPILER})
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    set(nvcc $ENV{CUDACXX})
  else()
    set(nvcc nvcc)
  endif()
  find_program(RINGFENCE_NVCC ${nvcc} HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT RINGFENCE_NVCC)
    set(missing "${nvcc} wasn't found; put it on PATH, or set CUDA_HOME" PARENT_SCOPE)
    return()
  endif()

  file(REAL_PATH ${RINGFENCE_NVCC}/../.. root)
  set(hints ${root} ${root}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
  find_path(RINGFENCE_CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${hints} PATH_SUFFIXES include)
  find_library(RINGFENCE_CUDART_LIBRARY cudart_static HINTS ${hints} PATH_SUFFIXES lib64 lib)
  if(NOT RINGFENCE_CUDA_INCLUDE_DIR OR NOT RINGFENCE_CUDART_LIBRARY)
    set(missing "cuda_runtime_api.h or libcudart_static.a isn't in ${root}" PARENT_SCOPE)
    return()
  endif()

  execute_process(COMMAND ${RINGFENCE_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "sm_[0-9]+" known "${known}")
  if(NOT sm_90 IN_LIST known)
    set(missing "${RINGFENCE_NVCC} is too old; C++20 needs CUDA 12 or later" PARENT_SCOPE)
    return()
  endif()

  set(targets ${RF_GPU_TARGETS})
  if(NOT targets)
    set(targets sm_80 sm_90)
  endif()
  list(TRANSFORM targets PREPEND sm_ REGEX "^[0-9]")
  list(SORT targets COMPARE NATURAL)
  set(target_flags "")
  foreach(target IN LISTS targets)
    if(NOT target IN_LIST known)
      list(JOIN known " " known)
      set(missing "RINGFENCE_GPU_TARGETS has '${target}', but this nvcc knows only ${known}"
          PARENT_SCOPE)
      return()
    endif()
    string(REPLACE sm_ compute_ virtual ${target})
    list(APPEND target_flags -gencode=arch=${virtual},code=${target})
  endforeach()
  # The driver compiles the newest target's PTX for later GPUs.
  list(APPEND target_flags -gencode=arch=${virtual},code=${virtual})

  # A fused multiply-add would give other bits than the CPU's loops.
  set(flags -x cu -fmad=false --expt-relaxed-constexpr
            -Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off,-Wall,-Wextra)
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin=${CMAKE_CUDA_HOST_COMPILER})
  endif()
  if(RINGFENCE_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()

  # The static runtime loads the driver itself, so the library also starts where there is none.
  target_include_directories(rf_gpu_runtime SYSTEM INTERFACE ${RINGFENCE_CUDA_INCLUDE_DIR})
  target_link_libraries(rf_gpu_libraries INTERFACE ${RINGFENCE_CUDART_LIBRARY} pthread
                        ${CMAKE_DL_LIBS} rt)
  set(RF_GPU_TARGETS ${targets} PARENT_SCOPE)
  set(RF_KERNEL_COMPILER ${RINGFENCE_NVCC} PARENT_SCOPE)
  set(RF_KERNEL_FLAGS ${flags} PARENT_SCOPE)
  set(RF_KERNEL_TARGET_FLAGS ${target_flags} PARENT_SCOPE)
endfunction()
