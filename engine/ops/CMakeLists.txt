einloom_library(einloom_ops
  SOURCES call.cc definition.cc primitive.cc term.cc views.cc
          body/arithmetic.cc body/builtins.cc body/containers.cc body/control.cc body/machine.cc
          body/keywords.cc body/sequences.cc body/specialise.cc body/stage.cc body/walker.cc
          body/integer_functions.cc body/lists.cc body/local_arrays.cc body/math_functions.cc
          body/numpy_functions.cc body/run_loop.cc body/sums.cc
  HEADERS protobuf
  PUBLIC einloom_einsum einloom_exec einloom_graph einloom_value
  PRIVATE einloom_spec fmt::fmt)

add_subdirectory(arrays)
add_subdirectory(microsoft)
add_subdirectory(onnx/layers)
add_subdirectory(onnx/tensor)
