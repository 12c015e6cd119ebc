add_executable(fit_rates EXCLUDE_FROM_ALL fit_rates.cc)
target_link_libraries(fit_rates PRIVATE einloom_steps fmt::fmt)
