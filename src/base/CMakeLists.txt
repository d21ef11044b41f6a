rf_component(base
  SOURCES error.cpp knobs.cpp limits.cpp log.cpp settings.cpp shared_memory.cpp text.cpp tuning.cpp
          types.cpp wait_hook.cpp
  USES Threads::Threads)
