# Writes OUTPUT, which defines the functions of runtime_text.h. MODEL is one file and RUNTIME a list,
# with each header before its users.

function(embed name files)
  set(includes "")
  set(body "")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(REGEX MATCHALL "#include <[a-z_]+>" found "${text}")
    list(APPEND includes ${found})
    if(NOT text MATCHES "\nnamespace einloom::od::rules {\n(.*)\n}  // namespace einloom::od::rules")
      message(FATAL_ERROR "${file} is not in the namespace einloom::od::rules")
    endif()
    string(APPEND body "${CMAKE_MATCH_1}")
  endforeach()
  list(REMOVE_DUPLICATES includes)
  list(SORT includes)
  list(JOIN includes "\n" includes)
  set(${name} "SourceText ${name}() {
  return {R\"text(${includes}\n)text\", R\"text(${body})text\"};
}" PARENT_SCOPE)
endfunction()

embed(ModelText "${MODEL}")
embed(RuntimeText "${RUNTIME}")
file(WRITE ${OUTPUT} "#include \"od/cpp/runtime_text.h\"
namespace einloom::od {
${ModelText}
${RuntimeText}
}  // namespace einloom::od
")
