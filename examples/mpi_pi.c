/* MPI starts the ranks, and Ringfence adds up their parts of an integral whose value is pi.
 *
 *   mpicc mpi_pi.c $(pkg-config --cflags --libs ringfence) && mpirun -np 4 ./a.out */
#include <ringfence/mpi.h>
#include <stdio.h>

enum { STRIPS = 1000000 };

static void check(rfResult_t result) {
  if (result == rfSuccess) return;
  fprintf(stderr, "%s\n", rfGetLastError(NULL));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);

  /* These are CPU ranks, even on a machine with GPUs. For GPU ranks, leave the backend alone and
   * call hipSetDevice first. */
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.backend = rfBackendHost;
  rfComm_t comm = NULL;
  int rank = 0;
  int ranks = 0;
  check(rfCommInitMpi(&comm, MPI_COMM_WORLD, &config));
  check(rfCommUserRank(comm, &rank));
  check(rfCommCount(comm, &ranks));

  double area = 0;
  for (int strip = rank; strip < STRIPS; strip += ranks) {
    const double x = (strip + 0.5) / STRIPS;
    area += 4 / (1 + x * x) / STRIPS;
  }
  check(rfAllReduce(&area, &area, 1, rfFloat64, rfSum, comm, NULL));

  check(rfCommDestroy(comm));
  if (rank == 0) printf("%d ranks find that pi is %.9f\n", ranks, area);
  MPI_Finalize();
  return 0;
}
