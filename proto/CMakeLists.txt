# Global, so that the server and the client can link to them as well.
find_package(Protobuf REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

set(messages "")
set(stubs "")
set(names cache compile domain einsum lease model ranges server tensor)
set(EINLOOM_PROTO_NAMES ${names} PARENT_SCOPE)
foreach(name IN LISTS names)
  set(proto ${CMAKE_CURRENT_SOURCE_DIR}/einloom/v1/${name}.proto)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/einloom/v1/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.h ${stem}.pb.cc ${stem}.grpc.pb.h ${stem}.grpc.pb.cc
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${proto}
    DEPENDS ${proto}
    COMMENT "Generating C++ from ${name}.proto"
    VERBATIM)
  list(APPEND messages ${stem}.pb.cc)
  list(APPEND stubs ${stem}.grpc.pb.cc)
endforeach()

einloom_library(einloom_proto
  SOURCES ${messages} ${stubs}
  HEADERS grpc
  PUBLIC einloom_spec protobuf::libprotobuf gRPC::grpc++)
target_include_directories(einloom_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

# The stubs are compiled as one file, to read gRPC's headers once. The messages can't be: their
# file-local names clash.
set_target_properties(einloom_proto PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${stubs} PROPERTIES UNITY_GROUP stubs)
# Generated code only forwards to the libraries, so optimising it harder just slows the build.
target_compile_options(einloom_proto PRIVATE -O1)
