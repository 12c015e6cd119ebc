set(sources activation.cc attention.cc convolutions.cc grid_sample.cc layers.cc losses.cc
            normalizations.cc pools.cc products.cc quantized.cc recurrent.cc resize.cc signal.cc
            sliding.cc)
target_sources(einloom_ops PRIVATE ${sources})
target_link_libraries(einloom_ops PRIVATE einloom_einsum)
set_source_files_properties(${sources} TARGET_DIRECTORY einloom_ops PROPERTIES COMPILE_OPTIONS -O1)
