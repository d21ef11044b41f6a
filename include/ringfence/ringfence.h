/* Ringfence: checked collective communication for GPUs and CPUs. docs/api.md is the manual.
 *
 * Enum values never change. Structs that may grow start with their size, which the caller sets. */
#ifndef RINGFENCE_RINGFENCE_H
#define RINGFENCE_RINGFENCE_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this header is C99. */
#include <stddef.h>
#include <stdint.h>

#define RF_MAJOR 0
#define RF_MINOR 1
#define RF_PATCH 0
#define RF_VERSION_CODE (RF_MAJOR * 10000 + RF_MINOR * 100 + RF_PATCH)

#if defined(__GNUC__)
#define RF_API __attribute__((visibility("default")))
#else
#define RF_API
#endif

#ifdef __cplusplus
extern "C" {
/* A fixed underlying type lets C++ hold, and the library refuse, any int that a C caller passes. */
#define RF_ENUM enum : int
#else
#define RF_ENUM enum
#endif

/* ---- Types ---- */

typedef RF_ENUM{
    rfSuccess = 0,         rfDeviceError = 1, /* the GPU runtime failed */
    rfSystemError = 2,                        /* the operating system or the network failed */
    rfInternalError = 3,                      /* a bug in Ringfence */
    rfInvalidArgument = 4,                    /* an argument or a setting is out of range */
    rfInvalidUsage = 5,                       /* a call that isn't allowed in this state */
    rfRemoteError = 6,                        /* another rank failed, aborted or died */
    rfInProgress = 7,                         /* non-blocking creation hasn't finished */
    rfTimeout = 8,                            /* a peer didn't answer before the deadline */
    rfInvalidBuffer = 9,                      /* the tracker refused a pointer */
    rfMismatch = 10,                          /* ranks disagree on a call or a setting */
    rfAborted = 11,                           /* this rank was aborted */
    rfInvalidHandle = 12,                     /* a handle that was never made, or is destroyed */
    rfUnsupported = 13                        /* this build or this machine cannot do it */
} rfResult_t;

typedef RF_ENUM{rfInt8 = 0, rfChar = 0, rfUint8 = 1, rfInt32 = 2, rfInt = 2, rfUint32 = 3,
                rfInt64 = 4, rfUint64 = 5, rfFloat16 = 6, rfHalf = 6, rfFloat32 = 7, rfFloat = 7,
                rfFloat64 = 8, rfDouble = 8, rfBfloat16 = 9,
                /* The OCP encodings, on every device. */
                rfFloat8e4m3 = 10, rfFloat8e5m2 = 11,
                /* MI300's encodings. Any rank moves them; CPU ranks and gfx942 reduce them. */
                rfFloat8e4m3fnuz = 12, rfFloat8e5m2fnuz = 13} rfDataType_t;

/* rfRedOpCreatePreMulSum makes further values. */
typedef RF_ENUM{rfSum = 0, rfProd = 1, rfMax = 2,
                rfMin = 3, rfAvg = 4,  rfMaxRedOp = 0x7fffffff} rfRedOp_t;

typedef RF_ENUM{rfScalarDevice = 0, rfScalarHostImmediate = 1} rfScalarResidence_t;

typedef RF_ENUM{rfBackendAuto = 0, rfBackendGpu = 1, rfBackendHost = 2} rfBackend_t;

typedef RF_ENUM{rfAlgoAuto = 0, rfAlgoRing = 1, rfAlgoTree = 2, rfAlgoDirect = 3} rfAlgorithm_t;

typedef RF_ENUM{rfMemoryUnmapped = 0, rfMemoryPageable = 1, rfMemoryPinned = 2, rfMemoryDevice = 3,
                rfMemoryManaged = 4} rfMemoryKind_t;

typedef RF_ENUM{rfLogOff = 0, rfLogWarn = 1, rfLogInfo = 2, rfLogDebug = 3} rfLogLevel_t;

typedef struct rfComm* rfComm_t;
typedef struct rfWindow* rfWindow_t; /* also valid in kernels */
typedef struct rfExperts* rfExperts_t;
typedef struct rfDevComm rfDevComm_t; /* defined by <ringfence/device.h> */

#define RF_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[RF_UNIQUE_ID_BYTES];
} rfUniqueId;

/* A field left at zero takes its value from the environment, or else the default. */
typedef struct {
  size_t size;            /* sizeof(rfConfig_t) */
  double timeoutSeconds;  /* the longest wait for a peer */
  const char* interfaces; /* network interfaces, written as in RINGFENCE_SOCKET_IFNAME */
  rfBackend_t backend;
  rfAlgorithm_t algorithm;
  int reproducible; /* 1: round once, whatever the message size; -1: off */
  int maxBlocks;    /* the most GPU blocks that one call uses */
  int nonBlocking;  /* 1: creation returns rfInProgress; poll rfCommGetAsyncError */
  int reserved;     /* must be zero */
  int peerToPeer;   /* 1: GPUs map each other's memory where they can; -1: they use host memory */
  int reserved2;    /* must be zero */
} rfConfig_t;
#define RF_CONFIG_INITIALIZER \
  {sizeof(rfConfig_t), 0.0, NULL, rfBackendAuto, rfAlgoAuto, 0, 0, 0, 0, 0, 0}

typedef struct {
  size_t size;        /* sizeof(rfCommInfo_t), set by the caller */
  uint64_t calls;     /* collectives that this rank has been given */
  size_t deviceBytes; /* device memory that this rank holds */
  rfBackend_t backend;
  int device; /* -1 for a host rank */
  int rank;
  int ranks;
  int nodes;
  int blocks;                  /* the most GPU blocks that one call uses */
  int peerLinks;               /* links through peer mappings */
  int hostLinks;               /* links through shared host memory */
  int networkLinks;            /* links through UCX */
  rfAlgorithm_t lastAlgorithm; /* picked for the latest collective */
  size_t suspendableBytes;     /* of deviceBytes, what rfCommSuspend frees */
  int suspended;
  int revoked;
  uint64_t id;     /* the same on every rank, and in profiles and dumps */
  char target[20]; /* of its GPU, such as "gfx942" or "sm_90"; empty for a host rank */
  int creations;   /* its non-blocking splits, shrinks and grows that are under way */
  int callFailed;  /* a call failed after it was launched, and so may hold its stream */
  int reserved;
} rfCommInfo_t;

typedef struct {
  size_t size; /* sizeof(rfPointerInfo_t), set by the caller */
  void* base;  /* the allocation or mapping that holds the pointer */
  size_t bytes;
  rfMemoryKind_t kind;
  int device; /* the owning GPU, or -1 */
  int readable;
  int writable;
} rfPointerInfo_t;

/* Gathers `bytes` from every rank into `recv`, in rank order. Returns 0 on success. */
typedef int (*rfAllGatherFn)(void* context, const void* send, void* recv, size_t bytes);

typedef void (*rfLogFn)(void* context, rfLogLevel_t level, const char* message);

typedef void (*rfWaitFn)(void* context);

/* ---- Version, errors and logging ---- */

RF_API rfResult_t rfGetVersion(int* version);
RF_API const char* rfGetErrorString(rfResult_t result);

/* Why `comm` failed; if it hasn't, or is NULL, this thread's latest error. Never NULL. The text
 * lasts until this thread asks again. */
RF_API const char* rfGetLastError(rfComm_t comm);

/* The latest warning of `comm` (a slow peer, a link that fell back), or "". Lasts as above. */
RF_API const char* rfGetLastWarning(rfComm_t comm);

/* Sends messages up to `level` to `sink`, or to stderr if it is NULL. The sink may be called on any
 * thread and must not call Ringfence. RINGFENCE_LOG, where set, overrides the level. */
RF_API rfResult_t rfSetLog(rfLogLevel_t level, rfLogFn sink, void* context);

/* ---- Communicators ---- */

/* The calling process serves the rendezvous, so it must live until the ranks have met. */
RF_API rfResult_t rfGetUniqueId(rfUniqueId* id);
RF_API rfResult_t rfGetUniqueIdConfig(rfUniqueId* id, const rfConfig_t* config);
/* An id that every rank can make for itself from "HOST:PORT" or "[IPV6]:PORT". Rank 0 listens there
 * while it creates the communicator. It holds no secret, so anyone who reaches the port can join.
 */
RF_API rfResult_t rfGetUniqueIdAt(rfUniqueId* id, const char* address);

/* A GPU rank takes the calling thread's current device. `config` may be NULL. */
RF_API rfResult_t rfCommInitRank(rfComm_t* comm, int nranks, rfUniqueId id, int rank);
RF_API rfResult_t rfCommInitRankConfig(rfComm_t* comm, int nranks, rfUniqueId id, int rank,
                                       const rfConfig_t* config);

/* Makes `ndev` ranks in this process. Devices may repeat, and RF_DEVICE_HOST makes a CPU rank.
 * With a NULL `devlist`, rank i takes GPU i, or the CPU on the host backend. */
#define RF_DEVICE_HOST (-1)
RF_API rfResult_t rfCommInitAll(rfComm_t* comms, int ndev, const int* devlist);
RF_API rfResult_t rfCommInitAllConfig(rfComm_t* comms, int ndev, const int* devlist,
                                      const rfConfig_t* config);

/* Ranks meet through the caller's all-gather, which is called only here, on this thread. */
RF_API rfResult_t rfCommInitAllGather(rfComm_t* comm, int nranks, int rank, rfAllGatherFn allGather,
                                      void* context, const rfConfig_t* config);

/* Every rank calls. Ranks of one colour form a communicator, ordered by key and then by rank.
 * RF_SPLIT_NOCOLOR gives NULL. A NULL `config` inherits the parent's. */
#define RF_SPLIT_NOCOLOR (-1)
RF_API rfResult_t rfCommSplit(rfComm_t comm, int color, int key, rfComm_t* newcomm,
                              const rfConfig_t* config);

/* Every rank that isn't excluded calls, with the same list. Works on a failed communicator. */
#define RF_SHRINK_DEFAULT 0
#define RF_SHRINK_ABORT 1 /* first end the calls that are still running on `comm` */
RF_API rfResult_t rfCommShrink(rfComm_t comm, const int* excludeRanks, int excludeCount,
                               rfComm_t* newcomm, const rfConfig_t* config, int flags);

/* Adds ranks. One rank of `comm` makes an id, which reaches the new ranks by any means. All ranks
 * of `comm` call with `rank` -1, and need not pass the id; they keep their numbers. Each new rank
 * calls with a NULL `comm`, the id and its own number. `comm` stays usable, even if this fails. */
RF_API rfResult_t rfCommGetUniqueId(rfComm_t comm, rfUniqueId* id);
RF_API rfResult_t rfCommGrow(rfComm_t comm, int nranks, const rfUniqueId* id, int rank,
                             rfComm_t* newcomm, const rfConfig_t* config);

/* Every rank calls both. In between, calls are refused and most of the communicator's GPU memory is
 * free. If a rank has no room to resume, all get an error and may try again. */
RF_API rfResult_t rfCommSuspend(rfComm_t comm, int flags);
RF_API rfResult_t rfCommResume(rfComm_t comm);
#define RF_SUSPEND_MEM 1

/* Waits for this rank's calls, and refuses further ones. */
RF_API rfResult_t rfCommFinalize(rfComm_t comm);
/* Waits for this rank's calls, then frees it. */
RF_API rfResult_t rfCommDestroy(rfComm_t comm);
/* Ends this rank's calls, fails its peers and frees it. May be called from any thread. */
RF_API rfResult_t rfCommAbort(rfComm_t comm);

RF_API rfResult_t rfCommGetAsyncError(rfComm_t comm, rfResult_t* asyncError);
RF_API rfResult_t rfCommCount(rfComm_t comm, int* count);
RF_API rfResult_t rfCommUserRank(rfComm_t comm, int* rank);
RF_API rfResult_t rfCommDevice(rfComm_t comm, int* device);
RF_API rfResult_t rfCommGetInfo(rfComm_t comm, rfCommInfo_t* info);

/* ---- Failure and recovery ---- */

/* What happens on failure besides the error. Children inherit it. */
#define RF_FAILURE_PRINT 1 /* the first failure goes to stderr, unless a log is set up */
/* A failed GPU call holds its stream until abort, revoke, shrink, destroy or the timeout. */
#define RF_FAILURE_HOLD 2
/* The same, if a thread that makes no calls gets the error from rfCommGetAsyncError. */
#define RF_FAILURE_HOLD_IF_WATCHED 4
RF_API rfResult_t rfCommSetFailureMode(rfComm_t comm, int flags);

/* Fails the communicator on every rank, as a refused call does, for a fault that only the caller
 * can see. `code` is any error, and peers get `reason` too. Doesn't wait; any thread may call it.
 */
RF_API rfResult_t rfCommFail(rfComm_t comm, rfResult_t code, const char* reason);

/* While a host rank's call sleeps on this thread, `hook` is called about every 20 ms, as to look
 * for signals. Of Ringfence it may call only rfCommFail, which ends the wait. NULL removes it. */
RF_API rfResult_t rfSetWaitHook(rfWaitFn hook, void* context);

/* Ends this rank's calls and refuses further ones. Peers fail once they need it. The communicator
 * can still split, shrink, grow and agree. */
#define RF_REVOKE_DEFAULT 0
RF_API rfResult_t rfCommRevoke(rfComm_t comm, int flags);

/* Every live rank calls, whether or not `comm` has failed. All get the bitwise AND of their flags,
 * and afterwards the same list from rfCommGetLostRanks. */
RF_API rfResult_t rfCommAgree(rfComm_t comm, int* flag);

/* Every live rank calls. Ends the calls of `comm`, agrees on who is lost and makes a communicator
 * of the rest, in their old order, whoever else is lost meanwhile. */
RF_API rfResult_t rfCommRecover(rfComm_t comm, rfComm_t* newcomm, const rfConfig_t* config);

/* Writes up to `capacity` of the ranks known to be dead, aborted or unreachable, and their number.
 */
RF_API rfResult_t rfCommGetLostRanks(rfComm_t comm, int* ranks, int capacity, int* count);

/* ---- Memory ---- */

/* Memory that peers use zero-copy: on the current GPU, or shared host memory on the host backend.
 */
RF_API rfResult_t rfMemAlloc(void** ptr, size_t size);
/* The same on a named GPU, or on RF_DEVICE_HOST. */
RF_API rfResult_t rfMemAllocOn(void** ptr, size_t size, int device);
RF_API rfResult_t rfMemFree(void* ptr);

/* Lets peers use the buffer zero-copy, and narrows the bounds check to it. Not collective. */
RF_API rfResult_t rfCommRegister(rfComm_t comm, void* buff, size_t size, void** handle);
RF_API rfResult_t rfCommDeregister(rfComm_t comm, void* handle);

/* What the tracker knows of any address. */
RF_API rfResult_t rfPointerGetInfo(const void* ptr, rfPointerInfo_t* info);

/* ---- Operators ---- */

/* A sum in which this rank's elements are first multiplied by `*scalar`. */
RF_API rfResult_t rfRedOpCreatePreMulSum(rfRedOp_t* op, const void* scalar, rfDataType_t datatype,
                                         rfScalarResidence_t residence, rfComm_t comm);
RF_API rfResult_t rfRedOpDestroy(rfRedOp_t op, rfComm_t comm);

/* ---- Collectives ----
 * A GPU rank enqueues on `stream` and returns. A host rank passes NULL and returns when done. */

RF_API rfResult_t rfAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                              rfDataType_t datatype, rfRedOp_t op, rfComm_t comm, void* stream);
RF_API rfResult_t rfBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                              rfDataType_t datatype, int root, rfComm_t comm, void* stream);
RF_API rfResult_t rfBcast(void* buff, size_t count, rfDataType_t datatype, int root, rfComm_t comm,
                          void* stream);
RF_API rfResult_t rfReduce(const void* sendbuff, void* recvbuff, size_t count,
                           rfDataType_t datatype, rfRedOp_t op, int root, rfComm_t comm,
                           void* stream);
RF_API rfResult_t rfAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                              rfDataType_t datatype, rfComm_t comm, void* stream);
RF_API rfResult_t rfReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                                  rfDataType_t datatype, rfRedOp_t op, rfComm_t comm, void* stream);
/* `count` is per pair of ranks, here and in rfGather and rfScatter. */
RF_API rfResult_t rfAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                             rfDataType_t datatype, rfComm_t comm, void* stream);
/* Counts and displacements are in elements, one for each rank. */
RF_API rfResult_t rfAlltoAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                              void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                              rfDataType_t datatype, rfComm_t comm, void* stream);
RF_API rfResult_t rfGather(const void* sendbuff, void* recvbuff, size_t count,
                           rfDataType_t datatype, int root, rfComm_t comm, void* stream);
RF_API rfResult_t rfScatter(const void* sendbuff, void* recvbuff, size_t count,
                            rfDataType_t datatype, int root, rfComm_t comm, void* stream);
RF_API rfResult_t rfBarrier(rfComm_t comm, void* stream);

/* Sends are buffered, up to 4 MiB for a peer on this node and 256 KiB for one elsewhere. Beyond
 * that one waits for its receive: put those that must overlap in one group. */
RF_API rfResult_t rfSend(const void* sendbuff, size_t count, rfDataType_t datatype, int peer,
                         rfComm_t comm, void* stream);
RF_API rfResult_t rfRecv(void* recvbuff, size_t count, rfDataType_t datatype, int peer,
                         rfComm_t comm, void* stream);

/* ---- Fused and quantized all-reduce: docs/inference.md ----
 * Both take float16, bfloat16 and float32. */

typedef struct {
  size_t size; /* sizeof(rfRmsNormConfig_t) */
  float epsilon;
  float bias; /* added to each weight */
} rfRmsNormConfig_t;
#define RF_RMS_NORM_CONFIG_INITIALIZER {sizeof(rfRmsNormConfig_t), 1e-6F, 0.0F}

/* With T the rounding to the type, and the rest in float32:
 *   residualOut = T(sum of sendbuff + residual)
 *   normOut = T(residualOut * rsqrt(mean of its row's squares + epsilon) * (bias + weight))
 * All ranks pass the same values in `residual` and `weight`. `residualOut` may be `residual`, and
 * `normOut` may be `sendbuff`. `config` may be NULL. */
RF_API rfResult_t rfAllReduceRmsNorm(const void* sendbuff, const void* residual, const void* weight,
                                     void* normOut, void* residualOut, size_t rows, size_t hidden,
                                     rfDataType_t datatype, const rfRmsNormConfig_t* config,
                                     rfComm_t comm, void* stream);

/* A sum or an average that sends 8, 6 or 4 `bits` for each value, and a scale for each 32. */
RF_API rfResult_t rfAllReduceQuantized(const void* sendbuff, void* recvbuff, size_t count,
                                       rfDataType_t datatype, rfRedOp_t op, int bits, rfComm_t comm,
                                       void* stream);

/* ---- Symmetric windows: docs/windows.md ---- */

/* Every rank calls both, in the same order, and with the same size. With RF_WINDOW_NO_WAIT neither
 * waits for a peer's call: sizes may differ, the first put to a peer finds what is wrong, and
 * kernels cannot use the window. */
#define RF_WINDOW_DEFAULT 0
#define RF_WINDOW_NO_WAIT 1
RF_API rfResult_t rfCommWindowRegister(rfComm_t comm, void* buff, size_t size, rfWindow_t* window,
                                       int flags);
RF_API rfResult_t rfCommWindowDeregister(rfComm_t comm, rfWindow_t window);

/* For each peer a rank has this many counters, which `sigIdx` names. `ctx` and `flags` are 0. */
#define RF_SIGNALS 128
typedef struct {
  int opCnt; /* how many more signals to wait for */
  int peer;
  int sigIdx;
  int ctx;
} rfWaitSignalDesc_t;

/* Writes to the peer's part of the window, at an offset in bytes, and then signals. For a peer on
 * another node, `localbuff` lies in a window too. */
RF_API rfResult_t rfPutSignal(const void* localbuff, size_t count, rfDataType_t datatype, int peer,
                              rfWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                              unsigned flags, rfComm_t comm, void* stream);
RF_API rfResult_t rfSignal(int peer, int sigIdx, int ctx, unsigned flags, rfComm_t comm,
                           void* stream);
RF_API rfResult_t rfWaitSignal(int nDesc, const rfWaitSignalDesc_t* signalDescs, rfComm_t comm,
                               void* stream);

/* The handle for a GPU rank's kernels, which lasts as long as `comm`. Pass RF_DEVICE_VERSION. */
RF_API rfResult_t rfCommGetDevComm(rfComm_t comm, int version, rfDevComm_t* devComm);

/* ---- Mixture of experts: docs/experts.md ---- */

typedef struct {
  size_t size; /* sizeof(rfExpertsConfig_t) */
  int experts; /* of all ranks */
  int topK;
  int hidden;
  int maxTokens;  /* that a rank sends */
  size_t maxRows; /* that a rank receives; 0 for all that the ranks can send */
} rfExpertsConfig_t;

typedef struct {
  size_t size;        /* sizeof(rfExpertsInfo_t), set by the caller */
  size_t deviceBytes; /* what rfExpertsCreate allocates on this rank's GPU */
  size_t hostBytes;   /* and on the host */
  size_t handleBytes;
  size_t maxRows;
  int firstExpert; /* this rank's */
  int localExperts;
} rfExpertsInfo_t;

/* A row is one token for one expert. Every pointer is to memory that the rank's device reaches. */
typedef struct {
  size_t size; /* sizeof(rfDispatchArgs_t) */
  size_t tokens;
  size_t rows;              /* that the outputs have room for */
  rfDataType_t datatype;    /* float16, bfloat16 or a float8 */
  rfDataType_t indexType;   /* int32 or int64 */
  const void* input;        /* tokens x hidden */
  const float* inputScales; /* with float8: for each token, one for each 128 values */
  const void* indices;      /* tokens x topK experts; -1 for none */
  const float* weights;     /* tokens x topK; may be NULL, for ones */
  void* output;             /* rows x hidden, by local expert, then sender, then token */
  float* outputScales;      /* with float8 */
  float* outputWeights;     /* each row's weight; may be NULL */
  int32_t* counts;          /* the rows of each local expert */
  void* handle;             /* handleBytes, aligned to 8, for rfCombine */
} rfDispatchArgs_t;

typedef struct {
  size_t size;           /* sizeof(rfCombineArgs_t) */
  size_t tokens;         /* as dispatched */
  size_t rows;           /* that the inputs have; at least those received */
  rfDataType_t datatype; /* float16 or bfloat16 */
  int reserved;          /* must be zero */
  const void* input;     /* rows x hidden, in the order of the dispatch's output */
  const float* weights;  /* tokens x topK; may be NULL, for ones */
  const void* handle;
  void* output; /* tokens x hidden */
  const float*
      inputValues;     /* one for each row, which goes back unchanged; may be NULL, for zeros */
  float* outputValues; /* tokens x topK; may be NULL */
} rfCombineArgs_t;

/* Allocates nothing, and waits for no peer. */
RF_API rfResult_t rfExpertsGetInfo(rfComm_t comm, const rfExpertsConfig_t* config,
                                   rfExpertsInfo_t* info);
/* Every rank calls both, with the same config. */
RF_API rfResult_t rfExpertsCreate(rfComm_t comm, const rfExpertsConfig_t* config,
                                  rfExperts_t* experts);
RF_API rfResult_t rfExpertsDestroy(rfComm_t comm, rfExperts_t experts);

/* A send half waits for no peer. Its receive half comes next on those experts, with equal `args`.
 */
#define RF_HALF_SEND 1
#define RF_HALF_RECV 2
#define RF_HALF_BOTH 3
RF_API rfResult_t rfDispatch(const rfDispatchArgs_t* args, int halves, rfExperts_t experts,
                             rfComm_t comm, void* stream);
RF_API rfResult_t rfCombine(const rfCombineArgs_t* args, int halves, rfExperts_t experts,
                            rfComm_t comm, void* stream);

/* ---- Groups ----
 * Calls in between, creation included, start together at the outermost rfGroupEnd. */

RF_API rfResult_t rfGroupStart(void);
RF_API rfResult_t rfGroupEnd(void);
/* Ends the outermost group, runs none of its collectives, sends and receives, and gives the time
 * that the cost model expects of them. Other ranks need not call. */
RF_API rfResult_t rfGroupSimulateEnd(double* seconds);

#undef RF_ENUM
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
