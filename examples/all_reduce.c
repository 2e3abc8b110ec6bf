/* Sums a vector over all ranks. Start one process for each:
 *     SUMBOX_ADDR=127.0.0.1:7400 SUMBOX_JOB=example WORLD_SIZE=2 RANK=0 ./all_reduce */
#include <stdio.h>
#include <stdlib.h>
#include <sumbox.h>

static void check(sumbox_status status) {
  if (status == SUMBOX_OK) return;
  fprintf(stderr, "all_reduce: %s\n", sumbox_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  sumbox_group* group;
  check(sumbox_join(NULL, &group));
  sumbox_info info = {.struct_size = sizeof info};
  check(sumbox_get_info(group, &info));

  float x[4];
  for (int i = 0; i < 4; ++i) x[i] = (float)((info.rank + 1) * (i + 1));

  sumbox_collective sum = {.struct_size = sizeof sum, .input = x, .output = x, .count = 4};
  sumbox_ticket ticket;
  check(sumbox_post(group, &sum, &ticket));
  check(sumbox_wait(group, ticket, SUMBOX_FOREVER));

  printf("rank %u of %u: %g %g %g %g\n", info.rank, info.size, x[0], x[1], x[2], x[3]);
  check(sumbox_close(group, 0));
  return 0;
}
