einloom_test(runtime_test
  SOURCES footprint_test.cc fused_step_test.cc permute_step_test.cc product_step_test.cc
          random_product.cc scheduler_test.cc step_builder_test.cc tuned_step_test.cc
  LIBRARIES einloom_runtime einloom_test_support)
