find_package(SQLite3 REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

einloom_library(einloom_store
  SOURCES connection.cc database.cc digest.cc domain_store.cc format.cc private_file.cc store.cc
  PUBLIC einloom_core
  PRIVATE fmt::fmt PkgConfig::XXHASH SQLite::SQLite3)
