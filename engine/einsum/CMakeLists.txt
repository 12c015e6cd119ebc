einloom_library(einloom_einsum
  SOURCES cost.cc drawing.cc exact_search.cc expression.cc greedy_search.cc layout.cc
          local_search.cc network.cc parts.cc path.cc planner.cc search.cc stablehlo.cc text.cc
          tree.cc
  PUBLIC einloom_core
  PRIVATE fmt::fmt)
