if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf REQUIRED GLOBAL)
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(stem ${generated}/engine/graph/onnx)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${stem}.pb.h ${stem}.pb.cc
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=generated
          ${CMAKE_CURRENT_SOURCE_DIR}/onnx.proto
  DEPENDS onnx.proto
  COMMENT "Generating C++ from onnx.proto"
  VERBATIM)

einloom_library(einloom_graph
  SOURCES call_graph.cc check_limits.cc graph.cc inline_functions.cc onnx_folder.cc order.cc
          read_onnx.cc tensor_reader.cc wire.cc write_onnx.cc ${stem}.pb.cc
          find_sequences.cc narrow_types.cc rewrite_as_loops.cc widen_narrow_types.cc
  HEADERS protobuf
  PUBLIC einloom_core
  PRIVATE fmt::fmt protobuf::libprotobuf)
target_include_directories(einloom_graph SYSTEM PRIVATE ${generated})
# The bulk of a model is copied by memcpy or not at all, so optimising harder only slows the build.
target_compile_options(einloom_graph PRIVATE -O1)
