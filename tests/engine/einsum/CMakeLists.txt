einloom_test(einsum_test
  SOURCES expression_test.cc planner_test.cc search_test.cc slicer_test.cc tree_test.cc
  LIBRARIES einloom_einsum)
