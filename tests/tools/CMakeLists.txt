# tests/integration/test_gdb_printer.py runs this under GDB.
add_executable(debuggee debuggee.cc)
target_link_libraries(debuggee PRIVATE einloom::value)
target_compile_options(debuggee PRIVATE -g -O0)
set_target_properties(debuggee PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
