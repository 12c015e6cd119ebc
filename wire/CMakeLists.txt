find_package(OpenSSL REQUIRED)

einloom_library(einloom_wire
  SOURCES address.cc codec.cc compile.cc domains.cc export_files.cc messages.cc models.cc
          ranges.cc
          small_file.cc status.cc tensors.cc tls_files.cc token_file.cc
  HEADERS grpc
  PUBLIC einloom_engine einloom_proto
  PRIVATE einloom_od fmt::fmt OpenSSL::SSL)
