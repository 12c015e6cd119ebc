# What `cmake --install` installs: the programs, and the CMake package `einloom`. The target
# einloom_installed builds all of it. Nothing installed depends on the build folder or on where the
# prefix is.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einloom)
add_custom_target(einloom_installed)

# CMake adds the folders of linked libraries to the RPATH, but not one that is inside the checkout
# or that the compiler searches by itself, as a conda environment may be. fmt shows where that is.
get_target_property(fmt_library fmt::fmt LOCATION)
cmake_path(GET fmt_library PARENT_PATH environment)
if(NOT fmt_library MATCHES "\\.so" OR environment MATCHES "^(/usr)?/lib")
  set(environment "")
endif()

# Installs programs and shared libraries, and takes the options of install(TARGETS) after them.
# The programs find their Python at ../share, so those two folders don't follow GNUInstallDirs.
function(einloom_install_binaries targets)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_PREFIX}/bin ${CMAKE_INSTALL_FULL_LIBDIR})
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    set(own_libraries $ORIGIN)
    if(type STREQUAL EXECUTABLE)
      set(own_libraries $ORIGIN/${bin_to_lib} $ORIGIN/../lib)
      list(REMOVE_DUPLICATES own_libraries)
    endif()
    set_property(TARGET ${target}
      PROPERTY INSTALL_RPATH ${own_libraries} ${CMAKE_INSTALL_RPATH} ${environment})
    # The build folder uses the same path. To make room for another, CMake would pad it with empty
    # entries, which load libraries from the current folder.
    set_target_properties(${target}
      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  endforeach()
  install(TARGETS ${targets} ${ARGN} RUNTIME DESTINATION bin
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  add_dependencies(einloom_installed ${targets})
endfunction()

function(einloom_install_export set file)
  install(EXPORT ${set} NAMESPACE einloom:: FILE ${file} DESTINATION ${package_dir})
endfunction()

# The target that mirrors the folder in the build tree is einloom_shared_data's.
function(einloom_install_data target folder)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/einloom/${folder}/
          DESTINATION share/einloom/${folder} PATTERN __pycache__ EXCLUDE)
  add_dependencies(einloom_installed ${target})
endfunction()

set(header_folders "")

if(NOT EINLOOM_OD_ONLY)
  foreach(name base core graph value value_llvm)
    set_target_properties(einloom_${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS einloom_${name} EXPORT einloom INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    add_dependencies(einloom_installed einloom_${name})
  endforeach()
  einloom_install_export(einloom einloomTargets.cmake)
  get_directory_property(llvm_dir DIRECTORY engine/value DEFINITION LLVM_CMAKE_DIR)
  list(APPEND header_folders engine/value/include/einloom)
  install(FILES tools/einloom_gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/einloom)
endif()

if(NOT EINLOOM_VALUE_ONLY)
  einloom_install_binaries(einloom-od EXPORT einloom_od)
  einloom_install_binaries(einloom_spec)
  einloom_install_export(einloom_od einloomOdTargets.cmake)
  einloom_install_data(einloom_air python/air)
  einloom_install_data(einloom_domains domains)
  install(FILES cmake/AddCompiled.cmake cmake/AddDomain.cmake DESTINATION ${package_dir})
endif()

if(NOT EINLOOM_OD_ONLY AND NOT EINLOOM_VALUE_ONLY)
  set_target_properties(einloom PROPERTIES EXPORT_NAME cli)
  set_target_properties(einloomd PROPERTIES EXPORT_NAME daemon)
  einloom_install_binaries("einloom;einloomd" EXPORT einloom_programs)
  einloom_install_export(einloom_programs einloomProgramTargets.cmake)
  einloom_install_data(einloom_compare_module python/einloom_compare)

  einloom_install_binaries(einloom_engine)
  einloom_install_binaries(einloom_api EXPORT einloom_api)
  if(environment)
    # Its libstdc++ may be newer than that of the compiler which builds the user's program.
    target_link_options(einloom_api
      INTERFACE $<INSTALL_INTERFACE:-L${environment}> $<INSTALL_INTERFACE:-Wl,-rpath,${environment}>)
  endif()
  einloom_install_export(einloom_api einloomApiTargets.cmake)
  list(APPEND header_folders client/cpp/api/include/einloom)
  # A program that also links einloom::value has its own copy of the core. The engine must not call
  # that one, whose threads and memory are not the engine's.
  target_link_options(einloom_engine PRIVATE LINKER:-Bsymbolic-functions)
endif()

if(header_folders)
  set(staged_headers ${PROJECT_BINARY_DIR}/package/include)
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/StageHeaders.cmake]])
    einloom_stage_headers([[${PROJECT_SOURCE_DIR}]] [[${header_folders}]] [[${staged_headers}]])")
  install(DIRECTORY ${staged_headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()

configure_file(cmake/einloomConfig.cmake.in package/einloomConfig.cmake @ONLY)
write_basic_package_version_file(package/einloomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/einloomConfig.cmake
              ${PROJECT_BINARY_DIR}/package/einloomConfigVersion.cmake
        DESTINATION ${package_dir})
