# einloom_add_compiled(TARGET model FILE.onnx | einsum EXPR OPERAND... | operator OP ARGUMENT...
#                      [CPU name] [DIMS name=size...] [SEPARATE_WEIGHTS] [DOMAINS FILE.py...]
#                      [OPTIONS flag...] [DEPENDS file...])
#
# Makes a static library of what `einloom compile` writes. Its header is TARGET.h, and with
# SEPARATE_WEIGHTS its property EINLOOM_WEIGHTS has the path of the weights. Relative paths start at
# the current source folder. The program is EINLOOM_PROGRAM if that is set, as a cross build may
# need. Otherwise it is the target einloom::cli, or else it is looked for on the PATH.

cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

function(einloom_add_compiled target kind subject)
  cmake_parse_arguments(PARSE_ARGV 3 ARG "SEPARATE_WEIGHTS" "CPU" "DIMS;DOMAINS;OPTIONS;DEPENDS")
  if(NOT kind MATCHES "^(model|einsum|operator)$" OR ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "Usage: einloom_add_compiled(TARGET model|einsum|operator SUBJECT...)")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT DEFINED ARG_CPU)
    message(FATAL_ERROR "einloom_add_compiled(${target}) needs CPU, since this is a cross build")
  endif()
  set(program einloom::cli)
  if(EINLOOM_PROGRAM OR NOT TARGET einloom::cli)
    find_program(EINLOOM_PROGRAM einloom REQUIRED NO_CMAKE_FIND_ROOT_PATH)
    set(program "${EINLOOM_PROGRAM}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_compiled")
  set(base "${folder}/${target}")
  set(outputs "${base}.o" "${base}.h")
  set(flags ${ARG_OPTIONS})
  set(inputs ${ARG_DEPENDS} ${ARG_DOMAINS})
  if(kind STREQUAL "model")
    list(APPEND inputs "${subject}")
  endif()
  foreach(argument IN LISTS ARG_UNPARSED_ARGUMENTS)
    if(argument MATCHES "^@(.*\\.(npz|safetensors)):" OR argument MATCHES "^@(.*)$")
      list(APPEND inputs "${CMAKE_MATCH_1}")
    endif()
  endforeach()
  set(depends "")
  foreach(input IN LISTS inputs)
    cmake_path(ABSOLUTE_PATH input NORMALIZE)
    list(APPEND depends "${input}")
  endforeach()
  if(DEFINED ARG_CPU)
    list(APPEND flags --cpu "${ARG_CPU}")
  endif()
  foreach(dim IN LISTS ARG_DIMS)
    list(APPEND flags --dim "${dim}")
  endforeach()
  if(ARG_SEPARATE_WEIGHTS)
    list(APPEND flags --separate-weights)
    list(APPEND outputs "${base}.weights")
  endif()

  # A new store each time, so that the code follows from the listed files alone.
  set(run "${program}" --store "${folder}/store/store.db")
  set(registrations "")
  foreach(domain IN LISTS ARG_DOMAINS)
    list(APPEND registrations COMMAND ${run} domain register "${domain}")
  endforeach()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${folder}/store"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}/store"
    ${registrations}
    COMMAND ${run} compile ${kind} "${subject}" ${ARG_UNPARSED_ARGUMENTS} -o "${base}.o" ${flags}
    DEPENDS ${depends} "${program}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the ${kind} ${target}"
    VERBATIM)
  add_library(${target} STATIC "${base}.o" "${base}.h")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  list(FILTER languages INCLUDE REGEX "^(C|CXX|Fortran)$")
  list(GET languages 0 language)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ${language})
  if(ARG_SEPARATE_WEIGHTS)
    set_target_properties(${target} PROPERTIES EINLOOM_WEIGHTS "${base}.weights")
  endif()
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${target} PUBLIC m)
endfunction()

cmake_policy(POP)
