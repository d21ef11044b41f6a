/* A Ringfence communicator from an MPI_Comm. It is compiled into the caller, so the library links
 * no MPI and serves any. */
#ifndef RINGFENCE_MPI_H
#define RINGFENCE_MPI_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <limits.h>
#include <mpi.h>
#include <ringfence/ringfence.h>

static inline int rfMpiAllGather(void* context, const void* send, void* recv, size_t bytes) {
  if (bytes > INT_MAX) return 1;
  return MPI_Allgather(send, (int)bytes, MPI_BYTE, recv, (int)bytes, MPI_BYTE,
                       *(MPI_Comm*)context) != MPI_SUCCESS;
}

/* Collective over `mpiComm`, whose ranks it keeps. `config` may be NULL. */
static inline rfResult_t rfCommInitMpi(rfComm_t* comm, MPI_Comm mpiComm, const rfConfig_t* config) {
  int ranks = 0; /* which the library refuses, with a message */
  int rank = 0;
  int started = 0;
  if (MPI_Initialized(&started) == MPI_SUCCESS && started && mpiComm != MPI_COMM_NULL) {
    MPI_Comm_size(mpiComm, &ranks);
    MPI_Comm_rank(mpiComm, &rank);
  }
  return rfCommInitAllGather(comm, ranks, rank, rfMpiAllGather, &mpiComm, config);
}
/* NOLINTEND(modernize-*) */

#endif
