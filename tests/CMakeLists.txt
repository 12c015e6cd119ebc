find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(engine)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples)
add_subdirectory(tools)
add_subdirectory(bench)
