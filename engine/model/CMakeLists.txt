einloom_library(einloom_model
  SOURCES dump_terms.cc folder.cc fusion.cc infer_graph.cc infer_sizes.cc layout.cc loop.cc
          lower_node.cc lower_terms.cc model.cc packed_weights.cc run_terms.cc runner.cc walk.cc
          wiring.cc
  PUBLIC einloom_contract einloom_graph
  PRIVATE einloom_ops einloom_registry einloom_spec fmt::fmt)
