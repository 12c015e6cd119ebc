einloom_library(einloom_model
  SOURCES executable.cc folder.cc fusion.cc kernels.cc loop.cc loops.cc lower_node.cc model.cc
          nest.cc layout.cc point.cc runner.cc lower_terms.cc sum_blocks.cc tiles.cc walk.cc
          wiring.cc infer_graph.cc infer_sizes.cc
  PUBLIC einloom_graph einloom_contract
  PRIVATE einloom_ops einloom_registry einloom_spec fmt::fmt)
