cmake_minimum_required(VERSION 3.25)
project(einloom VERSION 0.1.0 LANGUAGES C CXX)

option(EINLOOM_BUILD_TESTS "Build the tests" ON)

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(proto)
add_subdirectory(engine)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(client/cpp/arrays)
add_subdirectory(client/cli)

if(EINLOOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
