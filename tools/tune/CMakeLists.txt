if(NOT TARGET rf_api)
  return()
endif()

add_library(rf_tune STATIC search.cpp trials.cpp tune.cpp)
target_link_libraries(rf_tune PUBLIC rf_bench)
