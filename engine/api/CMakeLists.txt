einloom_library(einloom_facade
  SOURCES analyse_model.cc compile_ahead.cc contractions.cc domains.cc engine.cc models.cc
          random_operands.cc request_limits.cc
  PUBLIC einloom_contract
  PRIVATE einloom_aot einloom_half einloom_model einloom_od einloom_ops einloom_ranges
          einloom_registry einloom_rewrite fmt::fmt)
add_library(einloom::engine ALIAS einloom_facade)
target_compile_definitions(einloom_facade PRIVATE EINLOOM_VERSION="${PROJECT_VERSION}")

# The one shared library. Only what is marked EINLOOM_EXPORT can be seen from outside it.
add_library(einloom_engine SHARED
  $<TARGET_OBJECTS:einloom_base> $<TARGET_OBJECTS:einloom_core> $<TARGET_OBJECTS:einloom_einsum>
  $<TARGET_OBJECTS:einloom_contract> $<TARGET_OBJECTS:einloom_facade>)
target_include_directories(einloom_engine PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(einloom_engine PRIVATE einloom_facade)
# Or LLVM's symbols could clash with those of another LLVM in the process, such as JAX's.
target_link_options(einloom_engine PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(einloom_engine PROPERTIES OUTPUT_NAME einloom)
