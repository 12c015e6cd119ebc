einloom_library(einloom_half
  SOURCES chooser.cc convert.cc hidden_overflows.cc mix.cc operator_types.cc outline.cc restate.cc
  PUBLIC einloom_ranges
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec fmt::fmt)
