find_package(nlohmann_json REQUIRED)
# Debian's CMake package for libzip insists on its command-line tools, so ask pkg-config.
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

einloom_library(einloom_arrays
  SOURCES array_archive.cc input_file.cc npy.cc npy_header.cc npz.cc read_array.cc safetensors.cc
          write_npz.cc
  PUBLIC einloom_engine
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::LIBZIP)
