rf_component(base
  SOURCES error.cpp log.cpp settings.cpp shared_memory.cpp text.cpp types.cpp
  USES Threads::Threads)
