# A project of its own, which builds against an installed einloom:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(tour CXX)

find_package(einloom 0.1 REQUIRED COMPONENTS einloom)

add_executable(tour tour.cc)
target_link_libraries(tour PRIVATE einloom::einloom)
