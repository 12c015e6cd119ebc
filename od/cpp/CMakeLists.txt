# Generated code gets these as one text, so each header comes before its users, and no two files may
# give the same name to different things.
set(runtime value.h run.h operations.h control.h call.h value.cc run.cc numbers.cc comparisons.cc
            lists.cc control.cc attributes.cc tensors.cc einsum.cc call.cc)
list(TRANSFORM runtime PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/runtime/)
set(model ${CMAKE_CURRENT_SOURCE_DIR}/runtime/model.h)
add_custom_command(
  OUTPUT runtime_text.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=runtime_text.cc -DMODEL=${model} "-DRUNTIME=${runtime}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedRuntime.cmake
  DEPENDS EmbedRuntime.cmake ${model} ${runtime}
  COMMENT "Embedding the run-time library of rules"
  VERBATIM)

# What the interpreter and the generator share.
einloom_library(einloom_rule_runtime
  SOURCES ${runtime} describe.cc effects.cc function.cc primitives.cc
  HEADERS protobuf
  PUBLIC einloom_spec)

einloom_library(einloom_od_cpp
  SOURCES cpp_text.cc generate.cc runtime_text.cc write_rules.cc write_tables.cc
  HEADERS protobuf
  PUBLIC einloom_rule_runtime
  PRIVATE fmt::fmt)
