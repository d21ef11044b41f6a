rf_component(api
  SOURCES boundary.cpp collectives.cpp experts.cpp handles.cpp lifetime.cpp memory.cpp queries.cpp
          recovery.cpp windows.cpp
  USES rf_comm)
