# Installs the libraries with their CMake and pkg-config descriptions. The programs and the drop-in
# have their rules in their own folders.

include(CMakePackageConfigHelpers)

install(TARGETS ringfence ringfence_static EXPORT ringfenceTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ringfence TYPE INCLUDE)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC OPTIONAL)

set(generated ${PROJECT_BINARY_DIR}/CMakeFiles/package)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ringfence)
configure_file(cmake/ringfenceConfig.cmake.in ${generated}/ringfenceConfig.cmake @ONLY)
write_basic_package_version_file(${generated}/ringfenceConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT ringfenceTargets NAMESPACE ringfence:: DESTINATION ${package_folder})
install(FILES ${generated}/ringfenceConfig.cmake ${generated}/ringfenceConfigVersion.cmake
        DESTINATION ${package_folder})

# Paths start from the file itself, so that an unpacked archive works wherever it lies.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
list(JOIN RF_LINK_FLAGS " " pc_private)
configure_file(cmake/ringfence.pc.in ${generated}/ringfence.pc @ONLY)
install(FILES ${generated}/ringfence.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
