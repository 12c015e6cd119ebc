einloom_test(store_test SOURCES store_test.cc LIBRARIES einloom_store)
