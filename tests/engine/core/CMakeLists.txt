einloom_test(core_test SOURCES background_test.cc openmp_team_test.cc resources_test.cc
  size_test.cc types_test.cc
  LIBRARIES einloom_core)
