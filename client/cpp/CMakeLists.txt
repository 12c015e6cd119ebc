einloom_library(einloom_client SOURCES embedded_client.cc)
if(TARGET einloom_engine)
  target_link_libraries(einloom_client PUBLIC einloom_engine)
endif()
