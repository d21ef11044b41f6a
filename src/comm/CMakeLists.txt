rf_component(comm
  SOURCES agreement.cpp communicator.cpp dependencies.cpp dump.cpp engine.cpp estimate.cpp group.cpp
          health.cpp hold.cpp mapper.cpp meetings.cpp recorder.cpp recovery.cpp renumber.cpp
          request.cpp roster.cpp suspension.cpp tuned.cpp watchdog.cpp windows.cpp
  USES rf_executor)
