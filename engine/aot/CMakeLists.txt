einloom_library(einloom_aot
  SOURCES
    compile.cc
    einsum_graph.cc
  PUBLIC einloom_graph einloom_contract
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec einloom_value fmt::fmt)
