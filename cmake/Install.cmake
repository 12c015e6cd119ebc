# Installs the Value library as the CMake package `einloom`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

foreach(name core graph value value_llvm)
  set_target_properties(einloom_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS einloom_${name} EXPORT einloom INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einloom)
install(EXPORT einloom NAMESPACE einloom:: FILE einloomTargets.cmake DESTINATION ${package_dir})
get_directory_property(llvm_dir DIRECTORY engine/value DEFINITION LLVM_CMAKE_DIR)
configure_file(cmake/einloomConfig.cmake.in package/einloomConfig.cmake @ONLY)
write_basic_package_version_file(package/einloomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/einloomConfig.cmake
              ${PROJECT_BINARY_DIR}/package/einloomConfigVersion.cmake
        DESTINATION ${package_dir})

set(staged_headers ${PROJECT_BINARY_DIR}/package/include)
install(CODE "
  include([[${PROJECT_SOURCE_DIR}/cmake/StageHeaders.cmake]])
  einloom_stage_headers([[${PROJECT_SOURCE_DIR}]] [[${staged_headers}]])")
install(DIRECTORY ${staged_headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(FILES tools/einloom_gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/einloom)
