einloom_library(einloom_rewrite
  SOURCES arranger.cc bind_equations.cc choose_steps.cc lower_einsums.cc lower_matmuls.cc network.cc
          node_writer.cc rewrite.cc rewrite_graph.cc transposes.cc
  PUBLIC einloom_model
  PRIVATE einloom_ops einloom_registry einloom_spec fmt::fmt)
