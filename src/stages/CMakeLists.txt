set(stand_ins)
if(RF_GPU STREQUAL "none")
  set(stand_ins no_kernels.cpp)
endif()

rf_component(stages
  SOURCES experts.cpp kernels.cpp norm.cpp puts.cpp quantized.cpp ${stand_ins}
  KERNELS kernels.hip
  USES rf_executor)
