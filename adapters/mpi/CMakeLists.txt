option(SUMBOX_MPI "Build libsumbox_mpi.so where MPI is found" ON)
if(SUMBOX_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(NOT SUMBOX_MPI OR NOT MPI_C_FOUND)
  message(STATUS "libsumbox_mpi.so is left out: it needs MPI, and SUMBOX_MPI=ON")
  return()
endif()

add_library(sumbox_mpi SHARED box_group.cpp errors.cpp intercept.cpp job.cpp join.cpp operation.cpp
            placement.cpp pool.cpp requests.cpp route.cpp tally.cpp types.cpp)
target_link_libraries(sumbox_mpi PRIVATE sumbox sumbox_base sumbox_host MPI::MPI_C Threads::Threads
                      ${CMAKE_DL_LIBS})
target_compile_definitions(sumbox_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_options(sumbox_mpi PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS sumbox_mpi)
