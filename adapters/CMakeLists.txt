add_subdirectory(mpi)
if(SKBUILD)  # pip install
  add_subdirectory(python)
endif()
