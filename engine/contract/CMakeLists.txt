einloom_library(einloom_contract
  SOURCES call_layout.cc choose_layouts.cc constant_parts.cc dump_call.cc estimator.cc
          find_fusions.cc list_gradients.cc list_operations.cc lower_tree.cc operation.cc
          plan_cache.cc prepared_call.cc run_gradients.cc run_slices.cc slice_loop.cc
          sliced_program.cc step_builder.cc
  PUBLIC einloom_einsum einloom_steps einloom_store
  PRIVATE fmt::fmt)
