find_package(TBB REQUIRED)

einloom_library(einloom_core
  SOURCES affinity.cc background.cc cgroup.cc described_machine.cc dtype.cc lasting_memory.cc
          machine.cc memory_budget.cc memory_pool.cc openmp_team.cc parallel.cc polynomial.cc semiring.cc shape.cc
          shortage.cc size.cc tensor.cc
  PUBLIC einloom_base fmt::fmt
  PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
