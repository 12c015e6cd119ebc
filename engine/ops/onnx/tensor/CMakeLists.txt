set(sources cutting.cc elementwise.cc functions.cc gathers.cc narrowing.cc power.cc random.cc
            reductions.cc scans.cc scatters.cc selections.cc sequences.cc shapes.cc sources.cc
            tensor_operators.cc)
target_sources(einloom_ops PRIVATE ${sources})
# They only describe kernels, so optimising harder would just slow the build.
if(NOT EINLOOM_SANITIZE)
  set_source_files_properties(${sources} TARGET_DIRECTORY einloom_ops
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
