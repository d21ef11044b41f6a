rf_component(tracker
  SOURCES address_space.cpp allocations.cpp host_check.cpp tracker.cpp verdict.cpp
  USES rf_platform)
