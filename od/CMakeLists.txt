find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
if(EINLOOM_OD_ONLY)
  find_package(Protobuf REQUIRED)  # Not global, since a parent project may have its own.
else()
  find_package(Protobuf REQUIRED GLOBAL)
endif()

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

einloom_library(einloom_od
  SOURCES checks/einsum.cc checks/functions.cc checks/operators.cc checks/uses.cc files.cc
          generate.cc markdown.cc master_file.cc spec_io.cc text.cc validate.cc
  HEADERS protobuf
  PUBLIC einloom_spec fmt::fmt
  PRIVATE einloom_od_cpp nlohmann_json::nlohmann_json)

# What runs Python or writes generated files is apart, so that the daemon doesn't even link it.
einloom_library(einloom_od_files
  SOURCES load_description.cc run_python.cc write_files.cc
  HEADERS protobuf
  PUBLIC einloom_od
  PRIVATE fmt::fmt)

# A description is small, so optimising harder would only slow the build.
target_compile_options(einloom_od PRIVATE -O1)
target_compile_options(einloom_od_files PRIVATE -O1)

include(../cmake/SharedData.cmake)
einloom_shared_data(einloom_air air python/air)
einloom_shared_data(einloom_domains domains domains)
add_dependencies(einloom_od_files einloom_air einloom_domains)

add_executable(einloom-od main.cc)
add_executable(einloom::od ALIAS einloom-od)
target_link_libraries(einloom-od PRIVATE einloom_od_files CLI11::CLI11 fmt::fmt)
target_compile_options(einloom-od PRIVATE -O0)
# The expression keeps a generator from adding a folder for the configuration, which would hide air.
set_target_properties(einloom-od PROPERTIES
  EXPORT_NAME od RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)

include(../cmake/AddDomain.cmake)

if(EINLOOM_OD_ONLY)
  return()
endif()

# One folder below the build's root, like bin/, so that it finds air.
add_executable(embed_domain embed.cc)
target_link_libraries(embed_domain PRIVATE einloom_od_files fmt::fmt)
target_compile_options(embed_domain PRIVATE -O0)
set_target_properties(embed_domain PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tools>)

# einloom_shared_data has CMake run again when a file comes or goes.
file(GLOB shared_sources domains/onnx/*.py air/*.py)
function(einloom_embed_domain folder stem function)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/domains/${folder}/${stem})
  file(GLOB own_sources domains/${folder}/*.py)
  add_custom_command(
    OUTPUT embedded_${folder}.cc
    COMMAND embed_domain ${path}.py ${path}.master ${function} embedded_${folder}.cc
    DEPENDS embed_domain einloom_air ${shared_sources} ${own_sources} ${path}.master
    COMMENT "Embedding the domain of ${stem}.py"
    VERBATIM)
endfunction()
einloom_embed_domain(onnx ai_onnx EmbeddedOnnxDomain)
einloom_embed_domain(microsoft com_microsoft EmbeddedMicrosoftDomain)
einloom_library(einloom_embedded_domains SOURCES embedded_microsoft.cc embedded_onnx.cc)
