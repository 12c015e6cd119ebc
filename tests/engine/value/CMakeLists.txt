einloom_test(value_test
  SOURCES both_contexts.cc checks_test.cc control_flow_test.cc elementary_test.cc
          emit_into_test.cc kernel_test.cc operators_test.cc random_program_test.cc simd_test.cc
          value_test.cc
  LIBRARIES einloom::value einloom_store einloom_test_support)
# The variables of find_package belong to the folder that called it.
get_directory_property(llvm_includes
  DIRECTORY ${PROJECT_SOURCE_DIR}/engine/value DEFINITION LLVM_INCLUDE_DIRS)
target_include_directories(value_test SYSTEM PRIVATE ${llvm_includes})
# The plain C++ that results are compared with must round each operation.
target_compile_options(value_test PRIVATE -ffp-contract=off)
