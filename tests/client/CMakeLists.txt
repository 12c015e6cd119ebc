einloom_test(client_test
  SOURCES cli/text_test.cc cpp/arrays_test.cc
  LIBRARIES einloom_arrays einloom_commands)
