einloom_library(einloom_steps
  SOURCES block_tables.cc blocking.cc blocking_cost.cc blocking_search.cc candidate_blockings.cc
          direct_step.cc direct_tile.cc footprint.cc fused_step.cc permute_step.cc plain_steps.cc
          product_step.cc wide_steps.cc
  PUBLIC einloom_exec
  PRIVATE fmt::fmt)
