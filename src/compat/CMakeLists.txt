# The drop-in for NCCL, or for RCCL in a HIP build. It lies in a folder of its own, so that
# installing Ringfence never hides the real library.
if(RF_GPU STREQUAL "hip")
  set(name rccl)
  set(soversion 1)
else()
  set(name nccl)
  set(soversion 2)
endif()

add_library(ringfence_compat SHARED
  collectives.cpp communicators.cpp ended.cpp errors.cpp log.cpp settings.cpp unsupported.cpp)
target_include_directories(ringfence_compat PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ringfence_compat PRIVATE ringfence)
# Bsymbolic: our calls to our own names stay here, even if the real library was loaded first.
target_link_options(ringfence_compat PRIVATE LINKER:-Bsymbolic-functions,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ringfence_compat PROPERTIES
  OUTPUT_NAME ${name}
  SOVERSION ${soversion}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringfence/compat
  INSTALL_RPATH "$ORIGIN/../.."
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(RINGFENCE_INSTALL)
  install(TARGETS ringfence_compat LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfence/compat)
endif()
