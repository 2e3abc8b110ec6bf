add_subdirectory(mpi)
add_subdirectory(nccl)
if(SKBUILD)  # pip install
  add_subdirectory(python)
endif()
