/* What the lab's MPI programs share. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "%s\n", complaint);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void* zeros(size_t count, size_t size) {
  void* memory = calloc(count, size);
  require(memory != NULL, "out of memory");
  return memory;
}

static inline int ascending(const void* left, const void* right) {
  const double a = *(const double*)left;
  const double b = *(const double*)right;
  return (a > b) - (a < b);
}

/* Sums each iteration's time over the ranks, and leaves the sums sorted. */
static inline double median_of_sums(double* times, int iterations) {
  MPI_Allreduce(MPI_IN_PLACE, times, iterations, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  qsort(times, iterations, sizeof *times, ascending);
  return (times[(iterations - 1) / 2] + times[iterations / 2]) / 2;
}
