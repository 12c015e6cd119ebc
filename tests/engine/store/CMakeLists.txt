find_package(SQLite3 REQUIRED)
einloom_test(store_test
  SOURCES checkpoint_test.cc format_test.cc shared_domains_test.cc store_test.cc
  LIBRARIES einloom_od einloom_registry einloom_store SQLite::SQLite3)
target_compile_definitions(store_test PRIVATE STORE_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/formats")
