find_package(Protobuf REQUIRED GLOBAL)

# Shared, because protobuf lets a process register each message only once, and both the engine's
# library and the programs use these.
set(proto_root ${CMAKE_CURRENT_SOURCE_DIR}/../proto)
set(stem ${CMAKE_CURRENT_BINARY_DIR}/generated/einloom/v1/domain_spec)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${stem}.pb.h ${stem}.pb.cc
  COMMAND protobuf::protoc -I ${proto_root} --cpp_out=generated
          ${proto_root}/einloom/v1/domain_spec.proto
  DEPENDS ${proto_root}/einloom/v1/domain_spec.proto
  COMMENT "Generating C++ from domain_spec.proto"
  VERBATIM)
add_library(einloom_spec SHARED ${stem}.pb.cc ${stem}.pb.h)
target_include_directories(einloom_spec
  SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/generated>)
target_link_libraries(einloom_spec PUBLIC protobuf::libprotobuf)
target_compile_options(einloom_spec PRIVATE -O1)
set_target_properties(einloom_spec PROPERTIES CXX_VISIBILITY_PRESET default)

add_subdirectory(cpp)
