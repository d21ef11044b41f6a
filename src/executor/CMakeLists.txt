if(NOT TARGET rf_loops)
  include(cpu/loops.cmake)
endif()

set(stand_ins)
if(RF_GPU STREQUAL "none")
  set(stand_ins gpu/no_kernels.cpp)
endif()

rf_component(executor
  SOURCES executor.cpp job.cpp programs.cpp signature.cpp sizing.cpp
          cpu/arrivals.cpp cpu/collective.cpp cpu/send_recv.cpp cpu/executor.cpp cpu/handshake.cpp
          cpu/zero_copy_send.cpp cpu/mover.cpp
          gpu/colocated.cpp gpu/colocated_wait.cpp gpu/executor.cpp gpu/fusion.cpp gpu/launch.cpp
          gpu/launcher.cpp gpu/ordering.cpp gpu/pools.cpp gpu/local_send_recv.cpp gpu/tombstones.cpp
          ${stand_ins}
  KERNELS gpu/network_batch_kernel.hip gpu/batch_kernel.hip gpu/slot_kernel.hip gpu/packet_kernel.hip
          gpu/send_recv_kernel.hip gpu/stream_kernels.hip # the slowest first
  USES rf_loops rf_transport rf_schedule rf_tracker)
