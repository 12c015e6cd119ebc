einloom_library(einloom_test_support SOURCES support/guarded_array.cc PUBLIC einloom_core)

add_subdirectory(core)
add_subdirectory(store)
add_subdirectory(graph)
add_subdirectory(nodes)
add_subdirectory(ops)
add_subdirectory(kernels)
add_subdirectory(einsum)
add_subdirectory(registry)
add_subdirectory(steps)
add_subdirectory(value)
add_subdirectory(model)
add_subdirectory(ranges)
add_subdirectory(aot)

einloom_test(engine_test
  SOURCES contraction_property_test.cc engine_test.cc engine_tuning_test.cc plan_cache_test.cc
          call_layout_test.cc node_body_test.cc sharing_test.cc slices_test.cc wide_numbers_test.cc
  LIBRARIES einloom::engine einloom::value einloom_od einloom_test_support)
einloom_test(limits_test SOURCES limits_test.cc
  LIBRARIES einloom::engine einloom::value einloom_graph einloom_ranges einloom_contract)
einloom_test(semiring_test SOURCES semiring_property_test.cc
  LIBRARIES einloom::engine einloom_kernels einloom_test_support)
