einloom_test(ranges_test
  SOURCES abstract_tensor_test.cc box_test.cc interval_test.cc kernel_bounds_test.cc
          tape_test.cc
  LIBRARIES einloom_ranges einloom_model einloom_ops einloom_registry fmt::fmt)
