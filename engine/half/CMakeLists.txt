einloom_library(einloom_half
  SOURCES chooser.cc convert.cc difference.cc gauge.cc hazards.cc mix.cc node_errors.cc
    operator_types.cc outline.cc restate.cc stamp.cc trials.cc tuner.cc wishes.cc work.cc
  PUBLIC einloom_ranges
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec fmt::fmt)
