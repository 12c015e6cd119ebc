file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
einloom_library(einloom_ranges
  SOURCES ${sources}
  PUBLIC einloom_graph einloom_runtime
  PRIVATE einloom_compiler einloom_ops einloom_registry einloom_spec fmt::fmt)
