# A project in C alone that uses Ringfence: the installed one, or the repository at GIT_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)
include(CTest)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS "-Wall -Wextra -pedantic -Werror")

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ringfence GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(ringfence)
else()
  find_package(ringfence 0.1 REQUIRED)
endif()

add_executable(with_shared main.c all_reduce.c)
target_link_libraries(with_shared PRIVATE ringfence::ringfence)

add_executable(with_static main.c all_reduce.c)
target_link_libraries(with_static PRIVATE ringfence::ringfence_static)

add_library(framework SHARED all_reduce.c)
target_link_libraries(framework PRIVATE ringfence::ringfence_static)
target_link_options(framework PRIVATE LINKER:--no-undefined)
add_executable(with_framework main.c)
target_link_libraries(with_framework PRIVATE framework)
