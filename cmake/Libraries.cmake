# libringfence.so and libringfence.a, from the objects that the components already compiled.
# A component is part of them if it is declared before this file is read.

get_property(components GLOBAL PROPERTY RF_COMPONENTS)
set(objects "")
set(kernel_objects "")
foreach(component IN LISTS components)
  get_property(kernels TARGET ${component} PROPERTY RF_KERNEL_OBJECTS)
  if(kernels)
    set_source_files_properties(${kernels} PROPERTIES GENERATED ON)
  endif()
  list(APPEND objects $<TARGET_OBJECTS:${component}> ${kernels})
  list(APPEND kernel_objects ${kernels})
endforeach()

# For tests/isa and clang-tidy: compile_commands.json doesn't list custom commands.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/kernels.json CONTENT "{
  \"compiler\": \"${RF_KERNEL_COMPILER}\",
  \"flags\": \"${RF_KERNEL_FLAGS}\",
  \"targets\": \"${RF_GPU_TARGETS}\",
  \"amd_targets\": \"${RF_AMD_TARGETS}\",
  \"objects\": \"${kernel_objects}\"
}
")

# What the objects need, as flags that also serve on another machine and in pkg-config.
set(RF_LINK_FLAGS "")
set(library_paths "")
foreach(dependency rf_hwloc rf_gpu_libraries)
  get_property(libraries TARGET ${dependency} PROPERTY INTERFACE_LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    if(IS_ABSOLUTE ${library})
      cmake_path(GET library PARENT_PATH folder)
      if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND RF_LINK_FLAGS -L${folder})
      endif()
      cmake_path(GET library STEM name)
      string(REGEX REPLACE "^lib" "" name ${name})
      list(APPEND RF_LINK_FLAGS -l${name})
      list(APPEND library_paths ${library})
    endif()
  endforeach()
endforeach()
# Named outright, so that a C program can link the static library.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "c\\+\\+")
list(APPEND runtime m ${CMAKE_DL_LIBS} rt pthread)
list(TRANSFORM runtime PREPEND -l)
list(APPEND RF_LINK_FLAGS ${runtime})
list(REMOVE_DUPLICATES RF_LINK_FLAGS)

function(rf_link_shared name kind)
  add_library(${name} ${kind} ${objects})
  add_dependencies(${name} ${components})
  target_link_libraries(${name} PRIVATE ${ARGN} ${runtime})
  # nodelete: a rendezvous thread may still be running when the caller unloads the library.
  target_link_options(${name} PRIVATE LINKER:--as-needed,-z,nodelete
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX
    LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

rf_link_shared(ringfence SHARED ${library_paths})
set_target_properties(ringfence PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})

# Its twin without HIP and HSA, for the drop-in: see src/compat/core_loader.cpp.
if(RF_GPU STREQUAL "hip" AND RINGFENCE_DROP_IN)
  rf_link_shared(ringfence_unlinked MODULE ${RINGFENCE_HWLOC_LIBRARY})
  target_link_options(ringfence_unlinked PRIVATE
                      LINKER:-soname,libringfence.so.${PROJECT_VERSION_MAJOR})
  set_target_properties(ringfence_unlinked PROPERTIES
    PREFIX "" OUTPUT_NAME unlinked LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringfence)
  if(RINGFENCE_INSTALL)
    install(TARGETS ringfence_unlinked DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfence)
  endif()
endif()

add_library(ringfence_static STATIC ${objects})
foreach(library IN LISTS library_paths runtime)
  target_link_libraries(ringfence_static INTERFACE $<BUILD_INTERFACE:${library}>)
endforeach()
foreach(flag IN LISTS RF_LINK_FLAGS)
  target_link_libraries(ringfence_static INTERFACE $<INSTALL_INTERFACE:${flag}>)
endforeach()
set_target_properties(ringfence_static PROPERTIES
  LINKER_LANGUAGE C
  OUTPUT_NAME ringfence
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(ringfence_static ${components})

foreach(library ringfence ringfence_static)
  add_library(ringfence::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
