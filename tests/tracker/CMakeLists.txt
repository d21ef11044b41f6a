rf_test(tracker_test
  SOURCES allocations_test.cpp gpu_test.cpp host_test.cpp verdict_test.cpp
  USES rf_tracker rf_odd_memory)
