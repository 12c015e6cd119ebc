einloom_test(nodes_test SOURCES model_test.cc LIBRARIES einloom::value einloom_graph)
