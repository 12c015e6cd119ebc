einloom_library(einloom_examples
  SOURCES convolution.cc softmax.cc sqrt_code_node.cc
  PUBLIC einloom::value)

add_executable(hypotenuse hypotenuse.cc)
target_link_libraries(hypotenuse PRIVATE einloom_examples)
set_target_properties(hypotenuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# cpp_project/ is built against an install. Here it is only compiled, for the linter to know it.
add_library(einloom_tour OBJECT EXCLUDE_FROM_ALL cpp_project/tour.cc)
target_link_libraries(einloom_tour PRIVATE einloom::einloom)
