find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

einloom_library(einloom_commands
  SOURCES abstract_command.cc accuracy_text.cc batch_command.cc bench_command.cc cache_command.cc
          call_command.cc command_line.cc compare/difference.cc compare/inputs.cc
          compare/onnx_runtime.cc compare_command.cc compile_command.cc compile_grammar.cc
          console.cc contraction_files.cc
          domain_command.cc domain_text.cc einsum_command.cc flag_values.cc graphviz.cc
          infer_command.cc interrupt.cc job_file.cc job_loop.cc job_state.cc job_values.cc
          journal.cc json_line.cc mantissas.cc
          model_grammar.cc model_output.cc nearest_name.cc operator_flags.cc optimize_command.cc
          output_claims.cc
          plan_command.cc plan_file.cc profile_table.cc progress.cc query_file.cc ranges_command.cc
          ranges_page.cc ranges_plot.cc ranges_text.cc run_command.cc session.cc status_command.cc
          summary.cc task.cc
  HEADERS grpc
  PUBLIC einloom_arrays einloom_client
  PRIVATE einloom_od_files einloom_wire CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
          PkgConfig::XXHASH Threads::Threads)
# The engine does the work, so optimising harder would only slow the build.
target_compile_options(einloom_commands PRIVATE -O1)
# These are slow to compile, and nothing in them is hot.
einloom_source_options(-O0
  command_line.cc compile_grammar.cc json_line.cc model_grammar.cc operator_flags.cc plan_file.cc
  query_file.cc job_values.cc task.cc)

einloom_shared_data(einloom_compare_module compare python/einloom_compare)
add_dependencies(einloom_commands einloom_compare_module)

add_executable(einloom main.cc)
target_link_libraries(einloom PRIVATE einloom_commands)
add_executable(einloom::cli ALIAS einloom)
include(../../cmake/AddCompiled.cmake)
