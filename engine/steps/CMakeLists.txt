einloom_library(einloom_steps
  SOURCES block_shape.cc block_tables.cc block_variant.cc blocked_plan.cc blocked_writer.cc
          blocking.cc blocking_cost.cc blocking_search.cc candidate_blockings.cc
          choose_kernel.cc direct_tile.cc footprint.cc fused_step.cc generated_steps.cc loops.cc
          permute_step.cc plain_steps.cc point.cc product_step.cc row_tile.cc
          shuffles.cc tile_writer.cc
          semiring_steps.cc transposed_copy.cc wide_steps.cc
  PUBLIC einloom_exec
  PRIVATE fmt::fmt)
# Its loops that fill runs rely on the compiler's vectoriser.
set_source_files_properties(semiring_steps.cc
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
