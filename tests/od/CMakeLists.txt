einloom_test(od_test SOURCES spec_io_test.cc LIBRARIES einloom_od)
