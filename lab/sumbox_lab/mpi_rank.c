/* Usage: BYTES,WARMUPS,ITERATIONS... For each, rank 0 prints the median and the 99th percentile in
 * microseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "%s\n", complaint);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void all_reduce(float* tensor, int count) {
  MPI_Allreduce(MPI_IN_PLACE, tensor, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* Small integers, so any order of adding is exact. */
static void check_sum(float* tensor, int count, int rank, int ranks) {
  const int sum_of_ranks = ranks * (ranks - 1) / 2;
  for (int i = 0; i < count; ++i) tensor[i] = (float)(i % 251 + rank);
  all_reduce(tensor, count);
  for (int i = 0; i < count; ++i) {
    require(tensor[i] == (float)(i % 251 * ranks + sum_of_ranks), "the sum is wrong");
  }
}

static int ascending(const void* left, const void* right) {
  const double a = *(const double*)left;
  const double b = *(const double*)right;
  return (a > b) - (a < b);
}

static void time_trial(float* tensor, int count, int rank, int ranks, int warmups, int iterations) {
  double* times = calloc(iterations, sizeof *times);
  require(times != NULL, "out of memory");
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < warmups; ++i) all_reduce(tensor, count);
  for (int i = 0; i < iterations; ++i) {
    const double start = MPI_Wtime();
    all_reduce(tensor, count);
    times[i] = (MPI_Wtime() - start) / ranks;
  }
  MPI_Allreduce(MPI_IN_PLACE, times, iterations, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  qsort(times, iterations, sizeof *times, ascending);
  const double median = (times[(iterations - 1) / 2] + times[iterations / 2]) / 2;
  const double p99 = times[(iterations * 99 + 99) / 100 - 1];
  if (rank == 0) printf("%f %f\n", median * 1e6, p99 * 1e6);
  free(times);
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int trial = 1; trial < argc; ++trial) {
    size_t bytes = 0;
    int warmups = 0;
    int iterations = 0;
    require(sscanf(argv[trial], "%zu,%d,%d", &bytes, &warmups, &iterations) == 3, "a bad trial");
    const int count = (int)(bytes / sizeof(float));
    float* tensor = malloc(bytes);
    require(tensor != NULL, "out of memory");
    check_sum(tensor, count, rank, ranks);
    time_trial(tensor, count, rank, ranks, warmups, iterations);
    free(tensor);
  }
  return MPI_Finalize();
}
