rf_component(api
  SOURCES boundary.cpp collectives.cpp handles.cpp lifetime.cpp memory.cpp queries.cpp recovery.cpp
  USES rf_comm)
