einloom_test(client_test
  SOURCES cli/text_test.cc cpp/arrays_test.cc
  LIBRARIES einloom_arrays einloom_commands)

einloom_test(api_test
  SOURCES cpp/api_test.cc
  LIBRARIES einloom_api_objects einloom_server)
