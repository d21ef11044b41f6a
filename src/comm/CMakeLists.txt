rf_component(comm
  SOURCES agreement.cpp communicator.cpp composite.cpp dependencies.cpp device_tables.cpp dump.cpp
          engine.cpp estimate.cpp experts.cpp experts_calls.cpp fused_calls.cpp group.cpp health.cpp
          hold.cpp mapper.cpp meetings.cpp put_calls.cpp recorder.cpp recovery.cpp renumber.cpp
          request.cpp roster.cpp suspension.cpp symmetric.cpp symmetric_withdrawal.cpp tuned.cpp
          violation.cpp watchdog.cpp window_part.cpp windows.cpp
  USES rf_stages)
