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
if(EINLOOM_SANITIZE STREQUAL address)
  # This file instantiates LLVM's bump allocator, and LLVM's libraries may be linked to that copy.
  # It must not poison its slabs, because their own inlined code never lifts the poison.
  einloom_source_options(-D__asan_poison_memory_region=__asan_unpoison_memory_region link.cc)
endif()
