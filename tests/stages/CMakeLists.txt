if(NOT TARGET rf_api)
  return()
endif()

set(stand_ins)
if(RF_GPU STREQUAL "none")
  set(stand_ins no_kernel.cpp)
endif()

include(../support/RanksTest.cmake)
rf_ranks_test(stages_test
  SOURCES arrays.cpp device_test.cpp experts_faults_test.cpp experts_test.cpp layer.cpp norm_test.cpp
          quantized_test.cpp windows_test.cpp ../faults/faults.cpp ${stand_ins}
  KERNELS user_kernel.hip
  RACES "*/host_4_threads:*/host_2_threads:*threads_nodes*")
