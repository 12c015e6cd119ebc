add_executable(infer_tool infer_tool.cc)
target_link_libraries(infer_tool PRIVATE einloom_model einloom_od einloom_registry fmt::fmt)
target_compile_options(infer_tool PRIVATE -O0)
set_target_properties(infer_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
