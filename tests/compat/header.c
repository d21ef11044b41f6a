/* Built against our nccl.h, and NCCL's where there is one: their constants and structs mean the
 * same. */
#ifdef RF_TEST_OWN_HEADER
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif
#include <ringfence/ringfence.h>
#include <stdio.h>

#define SAME(name) _Static_assert((int)nccl##name == (int)rf##name, #name)
SAME(Success);
SAME(SystemError);
SAME(InternalError);
SAME(InvalidArgument);
SAME(InvalidUsage);
SAME(RemoteError);
SAME(InProgress);
SAME(Int8);
SAME(Uint8);
SAME(Int32);
SAME(Uint32);
SAME(Int64);
SAME(Uint64);
SAME(Float16);
SAME(Float32);
SAME(Float64);
SAME(Bfloat16);
#if NCCL_VERSION_CODE >= 22400
SAME(Float8e4m3);
SAME(Float8e5m2);
#endif
SAME(Sum);
SAME(Prod);
SAME(Max);
SAME(Min);
SAME(Avg);
SAME(ScalarDevice);
SAME(ScalarHostImmediate);
_Static_assert(sizeof(ncclUniqueId) == sizeof(rfUniqueId), "id");
_Static_assert(NCCL_SPLIT_NOCOLOR == RF_SPLIT_NOCOLOR, "no colour");
#ifdef NCCL_SHRINK_ABORT
_Static_assert(NCCL_SHRINK_ABORT == RF_SHRINK_ABORT, "shrink");
#endif

static ncclResult_t create(ncclConfig_t config) {
  ncclUniqueId id;
  ncclComm_t comm = NULL;
  ncclResult_t result = ncclGetUniqueId(&id);
  if (result == ncclSuccess) result = ncclCommInitRankConfig(&comm, 1, id, 0, &config);
  if (result == ncclSuccess) result = ncclAllReduce(&id, &id, 3, ncclInt8, ncclSum, comm, NULL);
  printf("%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
  ncclCommDestroy(comm);
  return result;
}

static int simulates(void) {
#ifdef NCCL_SIM_INFO_INITIALIZER
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  ncclGroupStart();
  return ncclGroupSimulateEnd(&info) == ncclSuccess && info.estimatedTime == 0;
#else
  return NCCL_VERSION_CODE < 22200;
#endif
}

int main(void) {
  const ncclConfig_t plain = NCCL_CONFIG_INITIALIZER;
  ncclConfig_t bad_blocking = plain;
  ncclConfig_t bad_blocks = plain;
  bad_blocking.blocking = 2;
  bad_blocks.maxCTAs = 0;
  return create(plain) != ncclSuccess || create(bad_blocking) != ncclInvalidArgument ||
         create(bad_blocks) != ncclInvalidArgument || !simulates();
}
