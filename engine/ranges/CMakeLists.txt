einloom_library(einloom_ranges
  SOURCES abstract_tensor.cc findings.cc graph_bounds.cc interval.cc judge.cc kernel_bounds.cc
          moves.cc problem.cc products.cc samples.cc kernel/interpreter.cc kernel/lineage.cc
          kernel/loops.cc kernel/maxima.cc kernel/memory.cc kernel/narrowing.cc kernel/region.cc
          kernel/summary.cc kernel/values.cc linear/coefficients.cc linear/patch.cc linear/plan.cc
          linear/relaxation.cc linear/steps.cc linear/substitute.cc linear/tightener.cc
          peer/constants.cc peer/functions.cc peer/layers.cc peer/leeway.cc peer/neighbours.cc
          peer/norms.cc peer/peer.cc peer/products.cc query/blocks.cc query/query.cc
          scalar/floats.cc scalar/formats.cc scalar/functions.cc scalar/integers.cc scalar/sum.cc
          scalar/special.cc
          search/dataflow.cc search/descent.cc search/harden.cc search/input_space.cc
          search/instrument.cc search/map_slopes.cc search/probe.cc search/steering.cc
          search/strided.cc search/tape.cc search/trace.cc search/weight_trials.cc
          search/witness_search.cc sizes/box.cc sizes/cover.cc sizes/open_sizes.cc sizes/prefixes.cc
          sizes/search_sizes.cc tensor/elements.cc tensor/gather.cc tensor/grid.cc
          tensor/matrices.cc tensor/merge.cc tensor/pair.cc tensor/reduce.cc tensor/view.cc
          terms/bound_primitive.cc terms/follow_recipe.cc terms/formula.cc terms/map_code.cc
          terms/open_means.cc terms/quotients.cc terms/recipe.cc terms/shifts.cc
          terms/term_bounds.cc terms/term_index.cc walk/bound_loop.cc walk/bound_node.cc
          walk/bound_padded.cc walk/ledger.cc walk/values.cc
  PUBLIC einloom_graph einloom_contract
  PRIVATE einloom_model einloom_ops einloom_registry einloom_spec fmt::fmt)
