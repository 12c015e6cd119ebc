einloom_test(other_cpus_test SOURCES other_cpus_test.cc
  LIBRARIES einloom_aot einloom::value_llvm fmt::fmt)
