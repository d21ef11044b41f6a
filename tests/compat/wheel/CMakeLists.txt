# A stand-in for PyTorch's ROCm wheels, which bring HIP and RCCL under names without a version.
# wheel_test.py puts a copy of the real runtime in the place of other_hip.c.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(wheel_hip SHARED other_hip.c)
add_library(wheel_rccl SHARED ../bundled.c)
add_library(wheel_torch MODULE torch.cpp)
add_library(wheel_roctx MODULE roctx.c)
set_target_properties(wheel_hip PROPERTIES OUTPUT_NAME amdhip64)
set_target_properties(wheel_rccl PROPERTIES OUTPUT_NAME rccl)
target_include_directories(wheel_torch PRIVATE ${PROJECT_SOURCE_DIR}/include/ringfence/compat)
target_link_libraries(wheel_torch PRIVATE wheel_hip wheel_rccl)
target_link_options(wheel_torch PRIVATE LINKER:--no-as-needed,-z,now)
add_dependencies(wheel_torch ringfence_compat)

rf_python_test(DropIn.RocmWheel wheel_test.py ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_BINARY_DIR}/lib
               ${RINGFENCE_HIP_LIBRARY})
