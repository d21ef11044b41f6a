// The three kinds of library that the benchmark times.
#include <dlfcn.h>

#include "abi.hpp"
#include "base/error.hpp"
#include "library.hpp"
#include "mpi_module.hpp"

namespace rf::bench {
namespace {

class Ringfence final : public Library {
 public:
  Ringfence() {
    rfSetLog(rfLogWarn, nullptr, nullptr);
    abi_.error_string = rfGetErrorString;
    abi_.unique_id = rfGetUniqueId;
    abi_.destroy = rfCommDestroy;
    abi_.abort = rfCommAbort;
    abi_.async_error = rfCommGetAsyncError;
    abi_.group_start = rfGroupStart;
    abi_.group_end = rfGroupEnd;
    abi_.all_reduce = rfAllReduce;
    abi_.broadcast = rfBroadcast;
    abi_.reduce = rfReduce;
    abi_.all_gather = rfAllGather;
    abi_.reduce_scatter = rfReduceScatter;
    abi_.send = rfSend;
    abi_.recv = rfRecv;
    abi_.alltoall = rfAlltoAll;
    abi_.alltoallv = rfAlltoAllv;
    abi_.gather = rfGather;
    abi_.scatter = rfScatter;
    abi_.barrier = rfBarrier;
    abi_.make_operator = rfRedOpCreatePreMulSum;
    abi_.last_error = rfGetLastError;
    abi_.info = rfCommGetInfo;
    abi_.mem_free = rfMemFree;
    abi_.register_buffer = rfCommRegister;
    abi_.deregister_buffer = rfCommDeregister;
  }

  [[nodiscard]] std::string description() const override {
    return text("Ringfence {}.{}.{}", RF_MAJOR, RF_MINOR, RF_PATCH);
  }

  gpu::Memory allocate(const LocalRank& rank, size_t bytes) override {
    void* memory = nullptr;
    abi_.require(rfMemAllocOn(&memory, bytes, rank.device), "MemAlloc");
    return abi_.adopt(memory, rank.device);
  }

  std::unique_ptr<Communicator> connect(const Ranks& ranks, rfAlgorithm_t algorithm) override {
    rfConfig_t config = RF_CONFIG_INITIALIZER;
    config.backend = ranks.on_gpu() ? rfBackendGpu : rfBackendHost;
    config.algorithm = algorithm;
    return connect_through(abi_, ranks, [&](rfComm_t* comm, const rfUniqueId& id, int rank) {
      return rfCommInitRankConfig(comm, ranks.total, id, rank, &config);
    });
  }

 private:
  Abi abi_;
};

class NcclAbi final : public Library {
 public:
  // It is never unloaded: its threads may outlive its communicators.
  NcclAbi(const std::string& path, Registration registration)
      : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw UsageError(text("--against doesn't load: {}", dlerror()));
    abi_.path = path;
    need(version_, "ncclGetVersion");
    need(init_rank_, "ncclCommInitRank");
    need(abi_.error_string, "ncclGetErrorString");
    need(abi_.unique_id, "ncclGetUniqueId");
    need(abi_.destroy, "ncclCommDestroy");
    need(abi_.abort, "ncclCommAbort");
    need(abi_.async_error, "ncclCommGetAsyncError");
    need(abi_.group_start, "ncclGroupStart");
    need(abi_.group_end, "ncclGroupEnd");
    need(abi_.all_reduce, "ncclAllReduce");
    need(abi_.broadcast, "ncclBroadcast");
    need(abi_.reduce, "ncclReduce");
    need(abi_.all_gather, "ncclAllGather");
    need(abi_.reduce_scatter, "ncclReduceScatter");
    need(abi_.send, "ncclSend");
    need(abi_.recv, "ncclRecv");
    if (!find(abi_.alltoall, "ncclAlltoAll")) find(abi_.alltoall, "ncclAllToAll");
    find(abi_.alltoallv, "ncclAllToAllv");
    find(abi_.gather, "ncclGather");
    find(abi_.scatter, "ncclScatter");
    find(abi_.make_operator, "ncclRedOpCreatePreMulSum");
    find(abi_.last_error, "ncclGetLastError");
    if (registration == Registration::Local) {
      need(abi_.register_buffer, "ncclCommRegister");
      need(abi_.deregister_buffer, "ncclCommDeregister");
    } else if (registration == Registration::Symmetric) {
      need(mem_alloc_, "ncclMemAlloc");
      need(abi_.mem_free, "ncclMemFree");
      need(abi_.register_window, "ncclCommWindowRegister");
      need(abi_.deregister_window, "ncclCommWindowDeregister");
    }
  }

  [[nodiscard]] std::string description() const override {
    int code = 0;
    abi_.require(version_(&code), "GetVersion");
    const int major = code < 10000 ? 1000 : 10000;  // the encoding changed in 2.9
    return text("{} {}.{}.{}", abi_.path.substr(abi_.path.rfind('/') + 1), code / major,
                code % major / 100, code % 100);
  }

  gpu::Memory allocate(const LocalRank& rank, size_t bytes) override {
    void* memory = nullptr;
    rank.select();
    abi_.require(mem_alloc_(&memory, bytes), "MemAlloc");
    return abi_.adopt(memory, rank.device);
  }

  std::unique_ptr<Communicator> connect(const Ranks& ranks, rfAlgorithm_t /*algorithm*/) override {
    return connect_through(abi_, ranks, [&](rfComm_t* comm, const rfUniqueId& id, int rank) {
      return init_rank_(comm, ranks.total, id, rank);
    });
  }

 private:
  template <class Function>
  bool find(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(handle_, symbol));
    return function != nullptr;
  }

  template <class Function>
  void need(Function& function, const char* symbol) {
    if (!find(function, symbol)) {
      throw UsageError(text("--against: {} has no {}; give a library with NCCL's ABI that has it",
                            abi_.path, symbol));
    }
  }

  void* handle_;
  Abi abi_;
  decltype(&rfGetVersion) version_ = nullptr;
  decltype(&rfCommInitRank) init_rank_ = nullptr;
  decltype(&rfMemAlloc) mem_alloc_ = nullptr;
};

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(Mpi& mpi) : mpi_(mpi), rank_(mpi.rank()) {}

  void call(const Shape& shape, const Buffers& buffers, size_t offset) override {
    const auto [send, recv] = buffers.pointers(0, rank_, shape, offset);
    mpi_.call(shape, send, recv);
  }

 private:
  Mpi& mpi_;
  int rank_;
};

class MpiLibrary final : public Library {
 public:
  explicit MpiLibrary(Mpi& mpi) : mpi_(mpi) {}

  [[nodiscard]] std::string description() const override { return mpi_.version(); }

  gpu::Memory allocate(const LocalRank& rank, size_t bytes) override {
    return rank.allocate(bytes);
  }

  std::unique_ptr<Communicator> connect(const Ranks& /*ranks*/,
                                        rfAlgorithm_t /*algorithm*/) override {
    return std::make_unique<MpiCommunicator>(mpi_);
  }

 private:
  Mpi& mpi_;
};

}  // namespace

std::unique_ptr<Library> open_ringfence() { return std::make_unique<Ringfence>(); }

std::unique_ptr<Library> open_nccl_abi(const std::string& path, Registration registration) {
  return std::make_unique<NcclAbi>(path, registration);
}

std::unique_ptr<Library> open_mpi(Mpi& mpi) { return std::make_unique<MpiLibrary>(mpi); }

}  // namespace rf::bench
