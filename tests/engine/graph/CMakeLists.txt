einloom_test(graph_test SOURCES order_test.cc LIBRARIES einloom_graph)
