#include <mpi.h>

void sum_in_c(int* values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
