pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

einloom_library(einloom_store
  SOURCES connection.cc database.cc digest.cc domain_store.cc format.cc local_cache.cc
          local_folder.cc private_file.cc shared_domains.cc snapshot_folder.cc store.cc
          store_copy.cc
  PUBLIC einloom_core
  PRIVATE fmt::fmt PkgConfig::XXHASH PkgConfig::SQLITE)
