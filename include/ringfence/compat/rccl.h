/* What RCCL adds to nccl.h, as far as Ringfence's drop-in offers it. */
#ifndef RINGFENCE_COMPAT_RCCL_H
#define RINGFENCE_COMPAT_RCCL_H

#include "nccl.h"

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1

#ifdef __cplusplus
extern "C" {
#endif

ncclResult_t ncclAlltoAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, RF_NCCL_STREAM stream);
/* The older spellings. */
ncclResult_t ncclAllToAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, RF_NCCL_STREAM stream);
ncclResult_t ncclAllToAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, RF_NCCL_STREAM stream);

#ifdef __cplusplus
}

#include <string>
#include <unordered_map>

#define NCCL_COMM_DUMP
ncclResult_t ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string>& dump);
#endif

#endif
