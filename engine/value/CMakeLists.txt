find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# Linked statically, LLVM adds a third as much to the start of a program.
llvm_map_components_to_libnames(EINLOOM_LLVM_LIBRARIES orcjit passes nativecodegen
  X86CodeGen X86AsmParser AArch64CodeGen)

set(generator
  elementary.h semantics.h task.h ir/passes.h llvm/arithmetic.cc llvm/codegen.cc llvm/dot.cc
  llvm/features.cc llvm/lower.cc llvm/memory_access.cc)

einloom_library(einloom_value
  SOURCES complex.cc compute_context.cc context.cc control_flow.cc dump.cc elementwise.cc
          emit_context.cc fold.cc function.cc indexing.cc kernel.cc kernel_cache.cc
          linear_algebra.cc memory_layout.cc numbers.cc operators.cc scalar.cc simd.cc task.cc
          value.cc
          ir/ir.cc ir/passes.cc ir/place_polls.cc ir/print.cc ir/remove_checks.cc
          ir/remove_dead_code.cc ir/simplify.cc ir/size.cc
          llvm/ahead.cc llvm/check_cpu.cc llvm/emit_into.cc llvm/host.cc llvm/loader.cc
          ${generator}
          nodes/built_in.cc nodes/code_node.cc nodes/invoke.cc nodes/model.cc nodes/save.cc
  PUBLIC einloom_core
  PRIVATE einloom_graph fmt::fmt ${EINLOOM_LLVM_LIBRARIES})
add_library(einloom::value ALIAS einloom_value)
target_include_directories(einloom_value
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(einloom_value SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Folding must round as the generated code does.
target_compile_options(einloom_value PRIVATE -ffp-contract=off)
target_compile_features(einloom_value INTERFACE cxx_std_20)
# The GDB printer reads a Value's Storage, which no public header defines. This puts its description
# into every program that has Values, however the library was built.
einloom_source_options(-g value.cc)

add_library(einloom_value_llvm INTERFACE)
add_library(einloom::value_llvm ALIAS einloom_value_llvm)
target_link_libraries(einloom_value_llvm INTERFACE einloom_value)
target_include_directories(einloom_value_llvm
  SYSTEM INTERFACE "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>")

# Stored machine code is keyed by the source that generated it, so no version is counted by hand.
set(hashes)
foreach(file IN LISTS generator)
  file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash ${hashes})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator})
set_source_files_properties(llvm/host.cc
  PROPERTIES COMPILE_DEFINITIONS EINLOOM_GENERATOR_HASH="${hash}")
