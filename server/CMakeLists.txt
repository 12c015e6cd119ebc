# Only headers are used, and Boost's CMake package comes with all its libraries in conda-forge.
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
# Its CMake package would also ask for a web server and curl, which the core doesn't need.
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)

foreach(name error_details health)
  add_custom_command(
    OUTPUT ${name}.pb.h ${name}.pb.cc
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. ${name}.proto
    DEPENDS ${name}.proto
    COMMENT "Generating C++ from ${name}.proto"
    VERBATIM)
endforeach()

add_custom_command(
  OUTPUT inference.pb.h inference.pb.cc inference.grpc.pb.h inference.grpc.pb.cc
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> inference.proto
  DEPENDS inference.proto
  COMMENT "Generating C++ from inference.proto"
  VERBATIM)

einloom_library(einloom_server
  SOURCES call.cc detailed_status.cc handle_table.cc heap_trimmer.cc inference_messages.cc
          inference_service.cc leases.cc listener.cc log.cc model_folder.cc named_models.cc
          owner_gate.cc prepare_store.cc results.cc retry_judge.cc server.cc services.cc
          socket_claim.cc socket_owner.cc tokens.cc
          ${CMAKE_CURRENT_BINARY_DIR}/error_details.pb.cc
          ${CMAKE_CURRENT_BINARY_DIR}/health.pb.cc
          ${CMAKE_CURRENT_BINARY_DIR}/inference.pb.cc
          ${CMAKE_CURRENT_BINARY_DIR}/inference.grpc.pb.cc
  HEADERS grpc
  PUBLIC einloom_engine
  PRIVATE einloom_wire fmt::fmt gRPC::grpc++_reflection OpenSSL::Crypto spdlog::spdlog)
# A call spends its time in gRPC and in the engine, so optimising harder would only slow the build.
target_compile_options(einloom_server PRIVATE -O1)
target_include_directories(einloom_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
get_directory_property(grpc_version DIRECTORY ../proto DEFINITION gRPC_VERSION)
if(grpc_version VERSION_GREATER_EQUAL 1.65)
  find_package(absl REQUIRED)
  set_source_files_properties(log.cc PROPERTIES COMPILE_DEFINITIONS EINLOOM_GRPC_LOGS_BY_ABSEIL)
  target_link_libraries(einloom_server
    PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()

add_executable(einloomd admin_endpoint.cc daemon.cc main.cc metrics.cc settings.cc)
target_link_libraries(einloomd
  PRIVATE einloom_server einloom_wire CLI11::CLI11 fmt::fmt PkgConfig::PROMETHEUS)
# Asio, Beast and CLI11 are slow to optimise, and no call passes through them.
einloom_source_options(-O0 admin_endpoint.cc daemon.cc settings.cc)
