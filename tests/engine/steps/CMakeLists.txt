einloom_test(steps_test
  SOURCES footprint_test.cc fused_step_test.cc narrow_product_test.cc permute_step_test.cc
          product_step_test.cc random_product.cc lower_tree_test.cc choose_kernel_test.cc
          tuned_kernel_test.cc
  LIBRARIES einloom_contract einloom_test_support)
