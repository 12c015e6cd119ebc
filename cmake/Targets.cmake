# The two kinds of target that most folders declare.

include(${CMAKE_CURRENT_LIST_DIR}/Precompiled.cmake)

# einloom_library(NAME SOURCES file... [HEADERS set] [PUBLIC target...] [PRIVATE target...])
function(einloom_library name)
  cmake_parse_arguments(ARG "" HEADERS "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(NOT ARG_HEADERS)
    set(ARG_HEADERS standard)
  endif()
  einloom_precompile(${name} ${ARG_HEADERS})
  if(EINLOOM_SANITIZE)
    einloom_sanitize_library(${name})
  endif()
endfunction()

# einloom_test(NAME SOURCES file... LIBRARIES target...)
function(einloom_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  # GoogleTest's macros take three times as long to compile when optimised.
  target_compile_options(${name} PRIVATE -O0)
  # As its precompiled header has them.
  target_compile_options(${name} PRIVATE -fPIC -pthread)
  einloom_precompile(${name} test)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()
