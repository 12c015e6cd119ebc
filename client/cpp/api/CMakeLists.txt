# Objects, so that the tests can link them beside a server. A process may register the messages only
# once, and the shared library has its own copy of them.
add_library(einloom_api_objects OBJECT client.cc finish_at_exit.cc onnx_model.cc tensors.cc)
set(includes $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(einloom_api_objects PUBLIC ${includes})
target_link_libraries(einloom_api_objects PRIVATE einloom_client einloom_wire fmt::fmt)

# The public headers declare the functions of these sources too. Those keep no state, so a second
# copy is harmless, and it spares a program from linking the engine's library, which is private.
add_library(einloom_api_basics OBJECT
  ${PROJECT_SOURCE_DIR}/base/cancellation.cc ${PROJECT_SOURCE_DIR}/engine/core/dtype.cc)
target_include_directories(einloom_api_basics PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(einloom_api_basics PRIVATE fmt::fmt)

add_library(einloom_api SHARED)
add_library(einloom::einloom ALIAS einloom_api)
target_include_directories(einloom_api PUBLIC ${includes})
target_compile_features(einloom_api PUBLIC cxx_std_20)
target_link_libraries(einloom_api
  PRIVATE einloom_api_basics einloom_api_objects)
target_link_options(einloom_api PRIVATE LINKER:--exclude-libs,ALL)
# Before 1.0, a new minor version may break programs that were built with the last one.
set_target_properties(einloom_api PROPERTIES
  EXPORT_NAME einloom
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
