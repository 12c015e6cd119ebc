einloom_library(einloom_runtime
  SOURCES axes.cc blocking.cc blocking_cost.cc blocking_search.cc executor.cc permute_step.cc
          plain_steps.cc product_step.cc scheduler.cc workspace.cc
  PUBLIC einloom_core einloom_einsum einloom_kernels
  PRIVATE fmt::fmt)
