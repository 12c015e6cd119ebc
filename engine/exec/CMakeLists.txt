einloom_library(einloom_exec
  SOURCES axes.cc executor.cc place_buffers.cc rescale.cc tuned_kernel.cc
  PUBLIC einloom_kernels einloom_value
  PRIVATE fmt::fmt)
