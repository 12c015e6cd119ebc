einloom_library(einloom_rewrite
  SOURCES arranger.cc bind_equations.cc choose_steps.cc graph_sink.cc lower_einsums.cc
          lower_matmuls.cc network.cc node_writer.cc opsets.cc rewrite.cc rewrite_graph.cc
          transposes.cc write_out.cc
  HEADERS protobuf
  PUBLIC einloom_model
  PRIVATE einloom_ops einloom_registry einloom_spec fmt::fmt)
