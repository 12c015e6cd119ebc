einloom_library(einloom_rules
  SOURCES attributes.cc infer.cc interpreter.cc rule_inputs.cc
  PUBLIC einloom_graph
  PRIVATE einloom_rule_runtime fmt::fmt)
