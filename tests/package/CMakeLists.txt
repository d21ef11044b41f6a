if(NOT (RINGFENCE_INSTALL AND RINGFENCE_PROGRAMS AND RINGFENCE_DROP_IN))
  return()
endif()

foreach(name ArchiveServesCMake ArchiveServesPkgConfig DebNamesItsDependenciesAndWorks
             FetchContentGivesTheLibrariesAlone)
  rf_python_test(Package.${name} check_package.py ${PROJECT_BINARY_DIR} ${CMAKE_COMMAND}
                 ${CMAKE_CPACK_COMMAND} Package.test_${name})
  # CPack writes its list of installed files into the build folder.
  set_tests_properties(Package.${name} PROPERTIES RESOURCE_LOCK cpack)
endforeach()
