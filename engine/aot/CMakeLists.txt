einloom_library(einloom_aot
  SOURCES
    c_header.cc
    compile.cc
    cpu.cc
    einsum_graph.cc
    find_variants.cc
    interface.cc
    kernel_code.cc
    link.cc
    probes.cc
    public_code.cc
    region.cc
    runtime_code.cc
    shared_library.cc
    size_code.cc
    variant.cc
    variant_code.cc
    weights.cc
  PUBLIC einloom_graph einloom_contract
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec einloom_value_llvm fmt::fmt)
