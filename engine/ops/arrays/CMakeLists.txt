set(sources builder.cc elementwise.cc evaluate.cc functions.cc indexing.cc onnx_call.cc
            reductions.cc shapes.cc sources.cc variable.cc walker.cc)
target_sources(einloom_ops PRIVATE ${sources})
if(NOT EINLOOM_SANITIZE)
  set_source_files_properties(${sources} TARGET_DIRECTORY einloom_ops
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
