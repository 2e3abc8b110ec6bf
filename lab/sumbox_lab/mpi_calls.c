/* Usage: ROUNDS CALL,BYTES,ITERATIONS... Runs under libsumbox_mpi.so, and times each case in turns
 * with and without it, so that both meet the same noise. For each, rank 0 prints the microseconds
 * of a call with the library and without, and the median ratio of the turns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "mpi_timing.h"

struct calls {
  __typeof__(&MPI_Allreduce) allreduce;
  __typeof__(&MPI_Iallreduce) iallreduce;
  __typeof__(&MPI_Wait) wait;
  __typeof__(&MPI_Reduce) reduce;
  __typeof__(&MPI_Bcast) bcast;
};

static int rank;
static int ranks;

/* Looked up in MPI's own file, past the preloaded library. */
static struct calls plain_calls(void) {
  Dl_info file;
  require(dladdr(dlsym(RTLD_NEXT, "PMPI_Comm_rank"), &file), "MPI's file is not found");
  void* mpi = dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return (struct calls){dlsym(mpi, "MPI_Allreduce"), dlsym(mpi, "MPI_Iallreduce"),
                        dlsym(mpi, "MPI_Wait"), dlsym(mpi, "MPI_Reduce"), dlsym(mpi, "MPI_Bcast")};
}

static void run(const struct calls* mpi, const char* call, float* input, float* output, int count) {
  MPI_Comm comm = MPI_COMM_WORLD;
  if (strcmp(call, "allreduce") == 0) {
    mpi->allreduce(input, output, count, MPI_FLOAT, MPI_SUM, comm);
  } else if (strcmp(call, "iallreduce") == 0) {
    MPI_Request request;
    mpi->iallreduce(input, output, count, MPI_FLOAT, MPI_SUM, comm, &request);
    mpi->wait(&request, MPI_STATUS_IGNORE);
  } else if (strcmp(call, "reduce") == 0) {
    mpi->reduce(input, output, count, MPI_FLOAT, MPI_SUM, 0, comm);
  } else if (strcmp(call, "bcast") == 0) {
    mpi->bcast(rank == 0 ? input : output, count, MPI_FLOAT, 0, comm);
  } else {
    require(strcmp(call, "dup") == 0, "there is no such call");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    mpi->allreduce(input, output, count, MPI_FLOAT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
  }
}

/* The inputs are small integers, so any order of adding is exact. */
static void check(const char* call, const float* output, int count) {
  const int is_bcast = strcmp(call, "bcast") == 0;
  if (is_bcast ? rank == 0 : strcmp(call, "reduce") == 0 && rank != 0) return;
  const int sum_of_ranks = ranks * (ranks - 1) / 2;
  for (int i = 0; i < count; ++i) {
    const int expected = is_bcast ? i % 251 : i % 251 * ranks + sum_of_ranks;
    require(output[i] == (float)expected, "a result is wrong");
  }
}

static double median(double* values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* A turn's calls follow each other with no barrier, so MPI may overlap its reduces or broadcasts.
 */
static void time_case(const char* call, int count, int iterations, int rounds) {
  const struct calls sides[2] = {{MPI_Allreduce, MPI_Iallreduce, MPI_Wait, MPI_Reduce, MPI_Bcast},
                                 plain_calls()};
  require(sides[0].allreduce != sides[1].allreduce, "libsumbox_mpi.so is not preloaded");
  float* input = zeros(count, sizeof *input);
  float* output = zeros(count, sizeof *output);
  double* times[2] = {zeros(rounds, sizeof(double)), zeros(rounds, sizeof(double))};
  double* ratios = zeros(rounds, sizeof *ratios);
  for (int i = 0; i < count; ++i) input[i] = (float)(i % 251 + rank);
  for (int side = 0; side < 2; ++side) {
    memset(output, 0, count * sizeof *output);
    run(&sides[side], call, input, output, count);
    check(call, output, count);
  }
  for (int round = 0; round < rounds; ++round) {
    for (int turn = 0; turn < 2; ++turn) {
      const int side = (round + turn) % 2;
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      for (int i = 0; i < iterations; ++i) run(&sides[side], call, input, output, count);
      MPI_Barrier(MPI_COMM_WORLD);
      times[side][round] = (MPI_Wtime() - start) / iterations * 1e6;
    }
    ratios[round] = times[1][round] / times[0][round];
  }
  if (rank == 0)
    printf("%f %f %f\n", median(times[0], rounds), median(times[1], rounds),
           median(ratios, rounds));
  free(input);
  free(output);
  free(times[0]);
  free(times[1]);
  free(ratios);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 2; i < argc; ++i) {
    char call[16];
    size_t bytes = 0;
    int iterations = 0;
    require(sscanf(argv[i], "%15[a-z],%zu,%d", call, &bytes, &iterations) == 3, "a bad case");
    time_case(call, (int)(bytes / sizeof(float)), iterations, atoi(argv[1]));
  }
  return MPI_Finalize();
}
