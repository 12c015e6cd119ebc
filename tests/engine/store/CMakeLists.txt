einloom_test(store_test
  SOURCES checkpoint_test.cc format_test.cc shared_domains_test.cc store_test.cc
  LIBRARIES einloom_od einloom_registry einloom_store PkgConfig::SQLITE)
target_compile_definitions(store_test PRIVATE STORE_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/formats")

# tests/integration/test_network_home.py preloads it.
add_library(network_shim MODULE network_shim.cc)
set_target_properties(network_shim PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")
target_link_libraries(network_shim PRIVATE ${CMAKE_DL_LIBS})
