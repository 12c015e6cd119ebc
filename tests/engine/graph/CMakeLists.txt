einloom_test(graph_test SOURCES order_test.cc LIBRARIES einloom_graph)

add_executable(onnx_tool onnx_tool.cc)
target_link_libraries(onnx_tool PRIVATE einloom_graph fmt::fmt)
target_compile_options(onnx_tool PRIVATE -O0)
set_target_properties(onnx_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
