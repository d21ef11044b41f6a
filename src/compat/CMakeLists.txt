# The drop-in for NCCL, or for RCCL in a HIP build. It lies in a folder of its own, so that
# installing Ringfence never hides the real library.
if(RF_GPU STREQUAL "hip")
  set(name rccl)
  set(soversion 1)
else()
  set(name nccl)
  set(soversion 2)
endif()

# `ringfence doctor` reads NCCL's settings with it, and `ringfence run` finds the drop-in.
add_library(rf_nccl_environment STATIC conf_files.cpp environment.cpp)
target_include_directories(rf_nccl_environment PUBLIC
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(rf_nccl_environment PUBLIC
  RF_COMPAT_NAME="${name}" RF_COMPAT_SONAME="lib${name}.so.${soversion}")

if(NOT RINGFENCE_DROP_IN)
  return()
endif()

add_library(ringfence_compat SHARED
  collectives.cpp communicators.cpp errors.cpp groups.cpp log.cpp memory.cpp queries.cpp
  settings.cpp states.cpp unsupported.cpp windows.cpp)
target_link_libraries(ringfence_compat PRIVATE rf_nccl_environment Threads::Threads)
# Bsymbolic: our calls to our own names stay here, even if the real library was loaded first.
target_link_options(ringfence_compat PRIVATE LINKER:-Bsymbolic-functions,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ringfence_compat PROPERTIES
  OUTPUT_NAME ${name}
  SOVERSION ${soversion}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringfence/compat
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(RF_GPU STREQUAL "hip")
  add_dependencies(ringfence_compat ringfence_unlinked)
  target_sources(ringfence_compat PRIVATE core_loader.cpp)
  target_link_libraries(ringfence_compat PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(ringfence_compat PRIVATE LINKER:--no-undefined)
  target_compile_definitions(ringfence_compat PRIVATE
    RF_COMPAT_LOADS_CORE
    RF_CORE_SONAME="$<TARGET_SONAME_FILE_NAME:ringfence>"
    RF_UNLINKED_CORE="$ORIGIN/../$<TARGET_FILE_NAME:ringfence_unlinked>"
    RF_HIP_MAJOR=${RF_HIP_MAJOR}
    RF_HIP_SONAME="libamdhip64.so.${RF_HIP_MAJOR}")
  # For a process that has no runtime yet.
  cmake_path(GET RINGFENCE_HIP_LIBRARY PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    set_target_properties(ringfence_compat PROPERTIES BUILD_RPATH ${folder} INSTALL_RPATH ${folder})
  endif()
else()
  target_link_libraries(ringfence_compat PRIVATE ringfence)
  set_target_properties(ringfence_compat PROPERTIES INSTALL_RPATH "$ORIGIN/../..")
endif()

# `ringfence run` puts this folder on Python's path.
set(for_jax jax_plugins/ringfence_drop_in.py)
configure_file(${for_jax} ${PROJECT_BINARY_DIR}/lib/ringfence/compat/python/${for_jax} COPYONLY)

if(RINGFENCE_INSTALL)
  install(FILES ${for_jax} DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfence/compat/python/jax_plugins)
  install(TARGETS ringfence_compat LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfence/compat)
endif()
