einloom_library(einloom_aot
  SOURCES
    compile.cc
    cpu.cc
    einsum_graph.cc
    link.cc
    shared_library.cc
  PUBLIC einloom_graph einloom_contract
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec einloom_value_llvm fmt::fmt)
