# einloom_add_domain(TARGET FILE.py MASTER file [NAMESPACE name])
#
# Makes a static library of the C++ that is generated from a description. Its header is named after
# FILE, as in #include "nn.h". The master file is created or extended during the build. Relative
# paths start at the current source folder.

# For the function below, whatever the caller's policies are: its depfile holds absolute paths.
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

function(einloom_add_domain target description)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "MASTER;NAMESPACE" "")
  if(NOT DEFINED ARG_MASTER OR DEFINED ARG_UNPARSED_ARGUMENTS OR ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "Usage: einloom_add_domain(TARGET FILE.py MASTER file [NAMESPACE name])")
  endif()
  cmake_path(ABSOLUTE_PATH description NORMALIZE)
  cmake_path(ABSOLUTE_PATH ARG_MASTER NORMALIZE)
  cmake_path(GET description STEM LAST_ONLY stem)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_generated")
  set(base "${folder}/${stem}")
  set(options "")
  if(DEFINED ARG_NAMESPACE)
    set(options --namespace "${ARG_NAMESPACE}")
  endif()

  # The master file may not exist yet, so only the depfile names it. As an output it would be
  # deleted by `clean`.
  add_custom_command(
    OUTPUT "${base}.h" "${base}.cc" "${base}.md"
    COMMAND einloom::od gen "${description}" -o "${folder}" --stem "${stem}"
            --master "${ARG_MASTER}" --depfile "${base}.d" ${options}
    DEPENDS "${description}" einloom::od
    DEPFILE "${base}.d"
    COMMENT "Generating the domain ${target}"
    VERBATIM)
  add_library(${target} STATIC "${base}.cc" "${base}.h")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

cmake_policy(POP)
