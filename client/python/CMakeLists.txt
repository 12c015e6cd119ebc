find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# The package lies beside air, so that one folder on PYTHONPATH gives both.
set(package ${PROJECT_BINARY_DIR}/share/einloom/python/einloom)
einloom_shared_data(einloom_python_sources einloom python/einloom)

# The package makes its message classes from these, which suit every version of protobuf.
list(TRANSFORM EINLOOM_PROTO_NAMES REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/proto/einloom/v1/\\1.proto"
     OUTPUT_VARIABLE protos)
add_custom_command(
  OUTPUT ${package}/_descriptors.pb
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=${package}/_descriptors.pb ${protos}
  DEPENDS ${protos} ${PROJECT_SOURCE_DIR}/proto/einloom/v1/domain_spec.proto
  COMMENT "Describing the messages for Python"
  VERBATIM)

add_library(einloom_python MODULE
  native/arrays.cc native/held_engine.cc native/interpreter.cc native/module.cc
  native/own_protobuf.cc native/quick_call.cc native/service.cc native/xla_handler.cc
  ${package}/_descriptors.pb)
target_compile_definitions(einloom_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(einloom_python PRIVATE einloom_wire Python::Module)
target_link_options(einloom_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(einloom_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
add_dependencies(einloom_python einloom_python_sources einloom_air)
