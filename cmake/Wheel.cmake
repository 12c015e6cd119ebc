# What pip installs, in place of Install.cmake. The destinations are relative to site-packages.
# The package's folder is also the programs' prefix, so that they and the binding share one engine.

add_custom_target(einloom_wheel)
add_dependencies(einloom_wheel einloom einloomd einloom_python)

set_target_properties(einloom einloomd PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(einloom_engine einloom_spec PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(einloom_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS einloom einloomd DESTINATION einloom/bin)
install(TARGETS einloom_engine einloom_spec DESTINATION einloom/lib)
install(TARGETS einloom_python DESTINATION einloom)

set(shared ${PROJECT_BINARY_DIR}/share/einloom)
set(sources_only PATTERN __pycache__ EXCLUDE PATTERN *.so EXCLUDE)
install(DIRECTORY ${shared}/python/air ${shared}/python/einloom DESTINATION . ${sources_only})
install(FILES client/python/_einloom_launcher.py DESTINATION .)

# The programs have an air of their own, since EINLOOM_PYTHON may name another environment.
install(DIRECTORY ${shared}/python/air ${shared}/python/einloom_compare
        DESTINATION einloom/share/einloom/python ${sources_only})
install(DIRECTORY ${shared}/domains DESTINATION einloom/share/einloom ${sources_only})
