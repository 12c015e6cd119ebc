pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)

einloom_library(einloom_kernels
  SOURCES block_copy.cc broadcast_multiply.cc convert.cc copy.cc copy_program.cc
          exponentials.cc isa.cc lane_multiply.cc plain.cc table.cc tropical.cc
  PUBLIC einloom_core
  PRIVATE fmt::fmt PkgConfig::HWY)
# Each Highway target is another copy of every kernel, so build only those that Isa names.
target_compile_definitions(einloom_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_SCALAR|HWY_EMU128|HWY_SSE4|HWY_AVX2|HWY_AVX3|HWY_NEON))")
# These loops rely on the compiler's vectoriser.
set_source_files_properties(plain.cc
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
if(EINLOOM_SANITIZE STREQUAL address)
  # With inline checks in their unrolled loops, each of these takes many minutes to compile.
  set_source_files_properties(broadcast_multiply.cc lane_multiply.cc PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=undefined;-fsanitize-address-outline-instrumentation")
endif()
