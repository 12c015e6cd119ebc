einloom_library(einloom_graph SOURCES graph.cc order.cc PUBLIC einloom_core PRIVATE fmt::fmt)
