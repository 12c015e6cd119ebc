# Debian's CMake package for libzip insists on its command-line tools, so ask pkg-config.
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

einloom_library(einloom_arrays
  SOURCES input_file.cc npy.cc npy_header.cc npz.cc read_array.cc write_npz.cc
  PUBLIC einloom_engine
  PRIVATE fmt::fmt PkgConfig::LIBZIP)
