# All that HIP 5, as Debian and Ubuntu package it, needs beyond ROCm 6. Part of rf_use_hip.

# This runtime loads no later format, and clang finds neither the version nor the device libraries
# in a multiarch layout.
list(APPEND flags -mcode-object-version=4 --hip-version=${version})
set(bitcode ${root}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/amdgcn/bitcode)
if(NOT RINGFENCE_HIP_DEVICE_LIBS AND EXISTS ${bitcode}/ocml.bc)
  list(APPEND flags --rocm-device-lib-path=${bitcode})
endif()

if(version VERSION_LESS 5.3)
  list(APPEND header_flags -include ${CMAKE_CURRENT_LIST_DIR}/newer_clang.hpp)
endif()
