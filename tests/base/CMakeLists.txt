rf_test(base_test
  SOURCES copy_test.cpp float_formats_test.cpp settings_test.cpp shared_memory_test.cpp
          wire_test.cpp
  USES rf_base)
