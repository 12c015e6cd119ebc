einloom_test(server_test
  SOURCES byte_size_test.cc handle_table_test.cc remote_client_test.cc retry_judge_test.cc
          wire_test.cc
  LIBRARIES einloom_client einloom_server einloom_wire)
