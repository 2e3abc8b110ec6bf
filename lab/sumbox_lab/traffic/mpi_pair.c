/* Usage: together|in-turn BYTES ITERATIONS. Times an all-gather and a reduce-scatter as rank.py
 * does, and rank 0 prints the median in microseconds. */
#include <string.h>

#include "../mpi_timing.h"

struct pair {
  int rank, ranks, count; /* count is of one rank's block */
  int* counts; /* for MPI_Reduce_scatter, which has a ring where the _block form has none */
  float *gradients, *scattered, *shard, *gathered;
};

static void fill(const struct pair* p) {
  for (int i = 0; i < p->count * p->ranks; ++i) {
    p->gradients[i] = (float)(i % 251 + p->rank);
    p->gathered[i] = -1;
  }
  for (int i = 0; i < p->count; ++i) {
    p->shard[i] = (float)((p->rank * p->count + i) % 251);
    p->scattered[i] = -1;
  }
}

static void check(const struct pair* p) {
  const int sum_of_ranks = p->ranks * (p->ranks - 1) / 2;
  for (int i = 0; i < p->count * p->ranks; ++i)
    require(p->gathered[i] == (float)(i % 251), "the gathered values are wrong");
  for (int i = 0; i < p->count; ++i)
    require(p->scattered[i] == p->shard[i] * p->ranks + sum_of_ranks, "the sum is wrong");
}

static void together(const struct pair* p) {
  MPI_Request requests[2];
  MPI_Iallgather(p->shard, p->count, MPI_FLOAT, p->gathered, p->count, MPI_FLOAT, MPI_COMM_WORLD,
                 &requests[0]);
  MPI_Ireduce_scatter(p->gradients, p->scattered, p->counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                      &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void in_turn(const struct pair* p) {
  MPI_Allgather(p->shard, p->count, MPI_FLOAT, p->gathered, p->count, MPI_FLOAT, MPI_COMM_WORLD);
  MPI_Reduce_scatter(p->gradients, p->scattered, p->counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  struct pair p;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &p.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &p.ranks);
  require(argc == 4, "usage: together|in-turn BYTES ITERATIONS");
  const int iterations = atoi(argv[3]);
  p.count = atoi(argv[2]) / (int)sizeof(float) / p.ranks;
  p.counts = zeros(p.ranks, sizeof(int));
  for (int rank = 0; rank < p.ranks; ++rank) p.counts[rank] = p.count;
  p.gradients = zeros(p.count, p.ranks * sizeof(float));
  p.gathered = zeros(p.count, p.ranks * sizeof(float));
  p.scattered = zeros(p.count, sizeof(float));
  p.shard = zeros(p.count, sizeof(float));

  double* times = zeros(iterations, sizeof *times);
  for (int i = -1; i < iterations; ++i) { /* the first is a warm-up */
    fill(&p);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    (strcmp(argv[1], "together") == 0 ? together : in_turn)(&p);
    if (i >= 0) times[i] = (MPI_Wtime() - start) / p.ranks;
    MPI_Barrier(MPI_COMM_WORLD);
    check(&p);
  }
  const double median = median_of_sums(times, iterations);
  if (p.rank == 0) printf("%f\n", median * 1e6);
  return MPI_Finalize();
}
