einloom_library(einloom_exec
  SOURCES axes.cc dump_program.cc executor.cc nest.cc place_buffers.cc rescale.cc tuned_kernel.cc
  PUBLIC einloom_kernels einloom_value
  PRIVATE fmt::fmt)
