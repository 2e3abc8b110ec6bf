/* Usage: BYTES,WARMUPS,ITERATIONS... For each, rank 0 prints the median, the 99th percentile and
 * the mean in microseconds. */
#include "mpi_timing.h"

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

static void time_case(float* tensor, int count, int rank, int ranks, int warmups, int iterations) {
  double* times = zeros(iterations, sizeof *times);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < warmups; ++i) all_reduce(tensor, count);
  for (int i = 0; i < iterations; ++i) {
    const double start = MPI_Wtime();
    all_reduce(tensor, count);
    times[i] = (MPI_Wtime() - start) / ranks;
  }
  const double median = median_of_sums(times, iterations);
  const double p99 = times[(iterations * 99 + 99) / 100 - 1];
  double mean = 0;
  for (int i = 0; i < iterations; ++i) mean += times[i] / iterations;
  if (rank == 0) printf("%f %f %f\n", median * 1e6, p99 * 1e6, mean * 1e6);
  free(times);
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 1; i < argc; ++i) {
    size_t bytes = 0;
    int warmups = 0;
    int iterations = 0;
    require(sscanf(argv[i], "%zu,%d,%d", &bytes, &warmups, &iterations) == 3, "a bad case");
    const int count = (int)(bytes / sizeof(float));
    float* tensor = zeros(count, sizeof *tensor);
    check_sum(tensor, count, rank, ranks);
    time_case(tensor, count, rank, ranks, warmups, iterations);
    free(tensor);
  }
  return MPI_Finalize();
}
