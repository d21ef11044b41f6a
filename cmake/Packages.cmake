# `cpack` in the build folder makes a .tar.gz, and a .deb where Debian's tools exist.

set(CPACK_GENERATOR TGZ)
find_program(RINGFENCE_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(RINGFENCE_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

string(REPLACE none host flavour ${RF_GPU})
set(CPACK_PACKAGE_FILE_NAME ringfence-${PROJECT_VERSION}-${flavour}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR Ringfence)
set(CPACK_PACKAGE_DESCRIPTION
    "The library with its headers, the NCCL and RCCL drop-in, ringfence and ringfence-bench.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_PACKAGE_MAINTAINER Ringfence)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS OFF)
if(RF_HAVE_UCX)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libucx0)
endif()

include(CPack)
