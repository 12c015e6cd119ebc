einloom_test(runtime_test
  SOURCES product_step_test.cc scheduler_test.cc
  LIBRARIES einloom_runtime einloom_test_support)
