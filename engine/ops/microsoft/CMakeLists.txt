set(sources attention.cc fused.cc microsoft.cc normalizations.cc quantized.cc)
target_sources(einloom_ops PRIVATE ${sources})
if(NOT EINLOOM_SANITIZE)
  set_source_files_properties(${sources} TARGET_DIRECTORY einloom_ops
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
