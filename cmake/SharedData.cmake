# einloom_shared_data(TARGET FOLDER DESTINATION)
#
# A target that mirrors the Python files of FOLDER at share/einloom/DESTINATION in the build tree,
# where the programs look for them just as they do after an install.
function(einloom_shared_data target folder destination)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set(mirror ${PROJECT_BINARY_DIR}/share/einloom/${destination})
  file(GLOB_RECURSE names RELATIVE ${source} ${source}/*.py ${source}/*.pyi ${source}/py.typed
       ${source}/*.master)
  set(copies "")
  foreach(name IN LISTS names)
    add_custom_command(
      OUTPUT ${mirror}/${name}
      COMMAND ${CMAKE_COMMAND} -E copy ${source}/${name} ${mirror}/${name}
      DEPENDS ${source}/${name}
      COMMENT "Copying ${folder}/${name}"
      VERBATIM)
    list(APPEND copies ${mirror}/${name})
    # A folder's time changes when a file comes or goes. CONFIGURE_DEPENDS would notice that too,
    # but then Ninja always has work to do, and `./dev run` is never silent.
    cmake_path(GET name PARENT_PATH parent)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source}/${parent})
  endforeach()
  file(GLOB_RECURSE stale ${mirror}/*.py)
  list(REMOVE_ITEM stale ${copies})
  if(stale)
    file(REMOVE ${stale})
  endif()
  add_custom_target(${target} DEPENDS ${copies})
endfunction()
