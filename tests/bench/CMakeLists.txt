find_package(benchmark REQUIRED)

add_executable(value_bench EXCLUDE_FROM_ALL plain_loops.cc value_bench.cc)
target_link_libraries(value_bench PRIVATE einloom_examples einloom_store benchmark::benchmark)
set_source_files_properties(plain_loops.cc PROPERTIES COMPILE_OPTIONS "-O3;-march=native")

find_package(Threads REQUIRED)

add_executable(machine_limits EXCLUDE_FROM_ALL machine_limits.cc)
target_link_libraries(machine_limits PRIVATE Threads::Threads)
target_compile_options(machine_limits PRIVATE -O3 -march=native -ffp-contract=fast)
