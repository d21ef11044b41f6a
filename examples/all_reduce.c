/* An all-reduce between four CPU ranks that one thread drives.
 *
 *   cc all_reduce.c $(pkg-config --cflags --libs ringfence) && ./a.out
 *
 * For GPU ranks, name GPUs in `devices`, and pass device memory and a stream for each. */
#include <ringfence/ringfence.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS = 4, COUNT = 3 };

static void check(rfResult_t result) {
  if (result == rfSuccess) return;
  fprintf(stderr, "%s\n", rfGetLastError(NULL));
  exit(1);
}

int main(void) {
  const int devices[RANKS] = {RF_DEVICE_HOST, RF_DEVICE_HOST, RF_DEVICE_HOST, RF_DEVICE_HOST};
  float data[RANKS][COUNT] = {{1, 10, 100}, {2, 20, 200}, {3, 30, 300}, {4, 40, 400}};
  rfComm_t comms[RANKS];
  check(rfCommInitAll(comms, RANKS, devices));

  /* The group starts the calls together. Without it, the first would wait for the others. */
  check(rfGroupStart());
  for (int rank = 0; rank < RANKS; ++rank) {
    check(rfAllReduce(data[rank], data[rank], COUNT, rfFloat32, rfSum, comms[rank], NULL));
  }
  check(rfGroupEnd());

  for (int rank = 0; rank < RANKS; ++rank) {
    printf("rank %d has %g %g %g\n", rank, data[rank][0], data[rank][1], data[rank][2]);
    check(rfCommDestroy(comms[rank]));
  }
  return 0;
}
