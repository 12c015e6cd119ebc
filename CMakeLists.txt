cmake_minimum_required(VERSION 3.25)
project(einloom VERSION 0.1.0 LANGUAGES C CXX)

option(EINLOOM_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(EINLOOM_PYTHON_PACKAGE "Build the Python package even without the tests" OFF)
option(EINLOOM_VALUE_ONLY "Build only the Value library, without the programs and the tests" OFF)
# A project that fetches einloom most likely wants einloom_add_domain, and not a compiler's worth of
# dependencies.
set(od_only_default OFF)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT EINLOOM_VALUE_ONLY)
  set(od_only_default ON)
endif()
option(EINLOOM_OD_ONLY "Build only einloom-od, for einloom_add_domain" ${od_only_default})
if(EINLOOM_OD_ONLY AND EINLOOM_VALUE_ONLY)
  message(FATAL_ERROR "EINLOOM_OD_ONLY and EINLOOM_VALUE_ONLY exclude each other")
endif()

include(cmake/Toolchain.cmake)
include(cmake/Sanitizers.cmake)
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

add_subdirectory(od)
if(EINLOOM_OD_ONLY)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Install.cmake)
  endif()
  return()
endif()

find_package(PkgConfig REQUIRED)

add_subdirectory(proto)
add_subdirectory(engine)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(client/cpp/arrays)
add_subdirectory(client/cli)
# A sanitizer's runtime would have to be loaded before Python itself.
if((EINLOOM_PYTHON_PACKAGE OR EINLOOM_BUILD_TESTS) AND NOT EINLOOM_SANITIZE)
  add_subdirectory(client/python)
endif()
include(cmake/Install.cmake)

if(EINLOOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
