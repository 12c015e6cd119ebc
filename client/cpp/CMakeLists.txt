einloom_library(einloom_client
  SOURCES connection.cc lease.cc remote_client.cc
  HEADERS grpc
  PUBLIC einloom_engine
  PRIVATE einloom_wire fmt::fmt)

add_subdirectory(api)
