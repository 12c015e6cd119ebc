find_library(METIS_LIBRARY metis REQUIRED)
find_path(METIS_INCLUDE_DIR metis.h REQUIRED)

einloom_library(einloom_einsum
  SOURCES anneal.cc bisect.cc cost.cc drawing.cc elimination_search.cc exact_search.cc expression.cc
          greedy_search.cc layout.cc network.cc partition_search.cc parts.cc path.cc planner.cc
          reconfigure.cc rounds.cc search.cc simplify.cc sliced_network.cc slicer.cc slices.cc
          stablehlo.cc sweep_search.cc text.cc tree.cc
  PUBLIC einloom_core
  PRIVATE fmt::fmt ${METIS_LIBRARY})
target_include_directories(einloom_einsum SYSTEM PRIVATE ${METIS_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  einloom_source_options(-mpopcnt anneal.cc)
endif()
