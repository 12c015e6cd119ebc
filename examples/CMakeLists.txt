einloom_library(einloom_examples SOURCES convolution.cc softmax.cc PUBLIC einloom::value)
