einloom_library(einloom_client
  SOURCES embedded_client.cc remote_client.cc write_back.cc
  PRIVATE einloom_wire fmt::fmt)
if(TARGET einloom_engine)
  target_link_libraries(einloom_client PUBLIC einloom_engine)
endif()
