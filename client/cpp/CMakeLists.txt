einloom_library(einloom_client
  SOURCES connection.cc embedded_client.cc lease.cc remote_client.cc write_back.cc
  HEADERS grpc
  PUBLIC einloom_engine
  PRIVATE einloom_wire fmt::fmt)
