cmake_minimum_required(VERSION 3.25)
project(einloom VERSION 0.1.0 LANGUAGES C CXX)

option(EINLOOM_BUILD_TESTS "Build the tests" ON)
option(EINLOOM_VALUE_ONLY "Build only the Value library, without the programs and the tests" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

if(EINLOOM_VALUE_ONLY)
  add_subdirectory(engine/core)
  add_subdirectory(engine/graph)
  add_subdirectory(engine/value)
  include(cmake/Install.cmake)
  return()
endif()

find_package(PkgConfig REQUIRED)

add_subdirectory(od)
add_subdirectory(proto)
add_subdirectory(engine)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(client/cpp/arrays)
add_subdirectory(client/cli)
include(cmake/Install.cmake)

if(EINLOOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
