# Installs the CMake package `einloom`: the Value library, and what einloom_add_domain needs.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einloom)

if(NOT EINLOOM_OD_ONLY)
  foreach(name base core graph value value_llvm)
    set_target_properties(einloom_${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS einloom_${name} EXPORT einloom INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  install(EXPORT einloom NAMESPACE einloom:: FILE einloomTargets.cmake DESTINATION ${package_dir})
  get_directory_property(llvm_dir DIRECTORY engine/value DEFINITION LLVM_CMAKE_DIR)

  set(staged_headers ${PROJECT_BINARY_DIR}/package/include)
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/StageHeaders.cmake]])
    einloom_stage_headers([[${PROJECT_SOURCE_DIR}]] [[${staged_headers}]])")
  install(DIRECTORY ${staged_headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  install(FILES tools/einloom_gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/einloom)
endif()

if(NOT EINLOOM_VALUE_ONLY)
  # The program finds air at ../share, so those two folders don't follow GNUInstallDirs.
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_PREFIX}/bin ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(einloom-od PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS einloom-od EXPORT einloom_od DESTINATION bin)
  install(TARGETS einloom_spec)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/einloom DESTINATION share
          PATTERN __pycache__ EXCLUDE)
  install(EXPORT einloom_od NAMESPACE einloom:: FILE einloomOdTargets.cmake
          DESTINATION ${package_dir})
  install(FILES cmake/AddCompiled.cmake cmake/AddDomain.cmake DESTINATION ${package_dir})
endif()

configure_file(cmake/einloomConfig.cmake.in package/einloomConfig.cmake @ONLY)
write_basic_package_version_file(package/einloomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/einloomConfig.cmake
              ${PROJECT_BINARY_DIR}/package/einloomConfigVersion.cmake
        DESTINATION ${package_dir})
