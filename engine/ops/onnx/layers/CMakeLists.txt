set(sources activation.cc attention.cc coded_products.cc convolutions.cc grid_sample.cc
            integer_products.cc layers.cc
            losses.cc normalizations.cc pools.cc products.cc quantized.cc recurrent.cc resize.cc
            roi_align.cc signal.cc sliding.cc stateful.cc suppression.cc)
target_sources(einloom_ops PRIVATE ${sources})
if(NOT EINLOOM_SANITIZE)
  set_source_files_properties(${sources} TARGET_DIRECTORY einloom_ops
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
