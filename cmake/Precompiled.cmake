# Precompiled headers, which take a third off a cold build with GCC. clang-tidy runs without them,
# and so notices an include that is missing.

set(EINLOOM_HEADERS_standard
  <algorithm> <array> <atomic> <chrono> <cmath> <complex> <deque> <filesystem> <functional> <map>
  <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <string> <thread> <unordered_map>
  <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)
set(EINLOOM_HEADERS_protobuf ${EINLOOM_HEADERS_standard}
  <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field.h>
  <google/protobuf/message.h>)
set(EINLOOM_HEADERS_grpc ${EINLOOM_HEADERS_protobuf}
  <grpcpp/grpcpp.h> <grpcpp/impl/codegen/proto_utils.h>)
set(EINLOOM_HEADERS_test ${EINLOOM_HEADERS_standard} <random> <gmock/gmock.h> <gtest/gtest.h>)

# From GCC 13 on, -O2 implies these and -O1 doesn't, which would keep a header from serving both.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13
   AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-munroll-only-small-loops -mvzeroupper)
endif()

# Has `target` use one of the sets above. Each is compiled once, for all targets.
function(einloom_precompile target set)
  if(NOT PROJECT_IS_TOP_LEVEL OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  set(owner einloom_headers_${set})
  if(NOT TARGET ${owner})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
    add_library(${owner} OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
    target_precompile_headers(${owner} PRIVATE ${EINLOOM_HEADERS_${set}})
    target_link_libraries(${owner} PRIVATE fmt::fmt)
    # GCC uses a precompiled header only with the macros and the flags that it was made with.
    if(set STREQUAL protobuf)
      target_link_libraries(${owner} PRIVATE protobuf::libprotobuf)
    elseif(set STREQUAL grpc)
      target_link_libraries(${owner} PRIVATE gRPC::grpc++)
    elseif(set STREQUAL test)
      target_link_libraries(${owner} PRIVATE GTest::gmock)
      target_compile_options(${owner} PRIVATE -O0 -pthread)
    endif()
  endif()
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:fmt::fmt>)
  target_precompile_headers(${target} REUSE_FROM ${owner})
endfunction()

# einloom_source_options(OPTIONS FILE...), for options that a precompiled header doesn't suit.
function(einloom_source_options options)
  set_source_files_properties(${ARGN}
    PROPERTIES COMPILE_OPTIONS "${options}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()
