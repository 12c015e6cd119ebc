einloom_library(einloom_model
  SOURCES dump_terms.cc fold_sizes.cc folder.cc fusion.cc infer_graph.cc infer_sizes.cc layout.cc
          live.cc loop.cc lower_ahead.cc lower_node.cc lower_product.cc lower_terms.cc model.cc
          nested_steps.cc non_finite.cc run_terms.cc runner.cc shared_constants.cc
          split_contractions.cc walk.cc wiring.cc
  PUBLIC einloom_contract einloom_graph
  PRIVATE einloom_ops einloom_registry einloom_spec fmt::fmt)
