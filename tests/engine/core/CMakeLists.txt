einloom_test(core_test SOURCES resources_test.cc types_test.cc LIBRARIES einloom_core)
