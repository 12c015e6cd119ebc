file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
einloom_test(ranges_test
  SOURCES ${sources}
  LIBRARIES einloom_ranges einloom_compiler einloom_ops einloom_registry fmt::fmt)
