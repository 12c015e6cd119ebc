# What -DEINLOOM_SANITIZE changes. `address` is AddressSanitizer with UBSan, and serves the fuzzers
# too. `thread` is ThreadSanitizer.

set(EINLOOM_SANITIZE "" CACHE STRING "Build with a sanitizer: address or thread")
if(NOT EINLOOM_SANITIZE)
  return()
endif()
if(NOT EINLOOM_SANITIZE MATCHES "^(address|thread)$" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "EINLOOM_SANITIZE must be address or thread, and needs Clang")
endif()

# NDEBUG stays, since the inline parts of gRPC and abseil must match the installed libraries.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(sanitizers -fsanitize=${EINLOOM_SANITIZE})
if(EINLOOM_SANITIZE STREQUAL address)
  # The check of function types reads the bytes before the callee, which a compiled kernel lacks.
  list(APPEND sanitizers -fsanitize=undefined -fno-sanitize=function -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
add_compile_options(${sanitizers} -gline-tables-only -fno-omit-frame-pointer)
add_link_options(${sanitizers})

function(einloom_sanitize_library target)
  string(REPLACE einloom_ "" name ${target})
  # The branches of these guide the fuzzers. Counting those of the others would only slow them.
  set(fuzzed arrays contract einsum exec facade graph model od od_cpp ops registry rewrite
      rule_runtime rules steps)
  if(EINLOOM_SANITIZE STREQUAL address AND name IN_LIST fuzzed)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()

  # These builds usually start cold, and compiling takes longer than the tests.
  set(many_files contract einsum model ops ranges rewrite steps value)
  if(name IN_LIST many_files)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <chrono> <complex> <functional> <map> <memory> <mutex> <optional> <ranges> <span>
      <string> <unordered_map> <variant> <vector> <fmt/format.h>)
  endif()
  set(seldom_hot client commands model ops ranges rewrite server wire)
  if(name IN_LIST seldom_hot OR (EINLOOM_SANITIZE STREQUAL thread AND NOT name STREQUAL kernels))
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()
