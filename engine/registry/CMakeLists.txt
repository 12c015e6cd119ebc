einloom_library(einloom_rules
  SOURCES attributes.cc infer.cc interpreter.cc rule_inputs.cc size_tracer.cc
  HEADERS protobuf
  PUBLIC einloom_graph
  PRIVATE einloom_rule_runtime fmt::fmt)

einloom_library(einloom_registry
  SOURCES domain.cc embedded_domains.cc import.cc registry.cc
  HEADERS protobuf
  PUBLIC einloom_rules einloom_store
  PRIVATE einloom_embedded_domains einloom_od fmt::fmt)
