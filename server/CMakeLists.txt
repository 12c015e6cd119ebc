find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

# The conversions that the daemon and the client library share.
einloom_library(einloom_wire
  SOURCES wire/address.cc wire/domains.cc wire/export_files.cc wire/messages.cc wire/models.cc
          wire/optimize.cc wire/ranges.cc wire/small_file.cc wire/status.cc wire/tensors.cc
          wire/token_file.cc
  PUBLIC einloom_engine einloom_proto
  PRIVATE einloom_od fmt::fmt)

einloom_library(einloom_server
  SOURCES call.cc handle_table.cc log.cc prepare_store.cc server.cc services.cc socket_claim.cc
          tokens.cc
  PUBLIC einloom_engine
  PRIVATE einloom_wire fmt::fmt gRPC::grpc++_reflection spdlog::spdlog)

add_executable(einloomd main.cc settings.cc)
target_link_libraries(einloomd PRIVATE einloom_server einloom_wire CLI11::CLI11 fmt::fmt)
# CLI11 is slow to optimise, and runs once.
target_compile_options(einloomd PRIVATE -O0)
