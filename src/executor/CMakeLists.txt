if(NOT TARGET rf_loops)
  include(cpu/loops.cmake)
endif()

set(stand_ins)
if(RF_GPU STREQUAL "none")
  set(stand_ins gpu/no_kernels.cpp)
endif()

rf_component(executor
  SOURCES job.cpp programs.cpp signature.cpp sizing.cpp
          cpu/arrivals.cpp cpu/collective.cpp cpu/exchange.cpp cpu/executor.cpp cpu/handshake.cpp
          cpu/lender.cpp cpu/mover.cpp
          gpu/crew.cpp gpu/crew_wait.cpp gpu/executor.cpp gpu/launch.cpp gpu/launcher.cpp
          gpu/ordering.cpp gpu/pools.cpp gpu/post.cpp ${stand_ins}
  KERNELS gpu/batch_kernel.hip gpu/slot_kernel.hip gpu/packet_kernel.hip
          gpu/exchange_kernel.hip gpu/stream_kernels.hip # the slowest first
  USES rf_loops rf_transport rf_schedule rf_tracker)
