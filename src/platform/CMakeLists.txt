set(on_any_gpu devices.cpp graphs.cpp memory.cpp streams.cpp)
set(sources_hip ${on_any_gpu} amd.cpp hsa.cpp)
set(sources_cuda ${on_any_gpu} nvidia.cpp nvidia_pointers.cpp)
set(sources_none no_gpu.cpp)

rf_component(platform
  SOURCES amd_rules.cpp targets.cpp ${sources_${RF_GPU}}
  USES rf_base rf_gpu_runtime ${CMAKE_DL_LIBS})
