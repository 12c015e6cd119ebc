# Compiler and linker settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# Only protobuf's own package knows that its later versions need Abseil.
set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)

# These two would reach a parent project. All else here stays within einloom's folders.
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()
# The hot loops are vectorised by hand, so -O3 would only cost build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # These versions warn of every member of an empty optional<variant> that is moved.
  add_compile_options(-Wno-maybe-uninitialized)
endif()

find_program(EINLOOM_CCACHE ccache)
if(EINLOOM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, checkouts in different folders share their cache entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${EINLOOM_CCACHE})
  # Both this and the sloppiness are what ccache asks for, to serve precompiled headers.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()

# Or the Python binding would load gRPC's libraries, which it doesn't use, at every import.
add_link_options(LINKER:--as-needed)

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold EINLOOM_HAS_MOLD)
if(EINLOOM_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
