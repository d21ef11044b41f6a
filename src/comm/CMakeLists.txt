rf_component(comm
  SOURCES communicator.cpp dump.cpp engine.cpp group.cpp health.cpp mapper.cpp meetings.cpp
          recorder.cpp request.cpp roster.cpp watchdog.cpp windows.cpp
  USES rf_executor)
