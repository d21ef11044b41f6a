#include "abi.hpp"

#include <array>
#include <map>
#include <utility>

#include "base/error.hpp"

namespace rf::bench {
namespace {

constexpr int kSymmetricWindow = 1;  // NCCL_WIN_COLL_SYMMETRIC

class AbiCommunicator final : public Communicator {
 public:
  AbiCommunicator(const Abi& abi, const Ranks& ranks)
      : abi_(abi), ranks_(ranks), ends_(ranks.local.size()) {}
  AbiCommunicator(const AbiCommunicator&) = delete;
  AbiCommunicator& operator=(const AbiCommunicator&) = delete;

  ~AbiCommunicator() override {
    for (const End& end : ends_) {
      if (end.comm != nullptr) abi_.abort(end.comm);
    }
  }

  void create(const InitRank& init_rank) {
    rfUniqueId id{};
    if (ranks_.team.process == 0) abi_.require(abi_.unique_id(&id), "GetUniqueId");
    id = ranks_.team.gather(id).front();
    on_each([&](size_t slot) {
      const LocalRank& rank = ranks_.local[slot];
      rank.select();
      abi_.require(init_rank(&ends_[slot].comm, id, rank.rank), "CommInitRank");
    });
  }

  void register_buffers(const Buffers& buffers, Registration how) override {
    windows_ = how == Registration::Symmetric;
    // Memory from rfMemAlloc needs no window.
    if (how == Registration::None || (windows_ && abi_.register_window == nullptr)) return;
    on_each([&](size_t slot) {
      End& end = ends_[slot];
      const std::array memory{buffers.send[slot].get(), buffers.recv[slot].get()};
      for (size_t i = 0; i < memory.size(); ++i) {
        void** handle = &end.handles[i];
        abi_.require(windows_ ? abi_.register_window(end.comm, memory[i], buffers.bytes, handle,
                                                     kSymmetricWindow)
                              : abi_.register_buffer(end.comm, memory[i], buffers.bytes, handle),
                     windows_ ? "CommWindowRegister" : "CommRegister", end.comm);
      }
    });
    if (windows_ && ends_.front().handles[0] == nullptr && ranks_.team.process == 0) {
      print_failure(text("warning: {} made no window, so its buffers are plain", abi_.path));
    }
  }

  void call(const Shape& shape, const Buffers& buffers, size_t offset) override {
    const auto call_on = [&](size_t slot) {
      for (const Shape& each : shape.calls()) {
        const auto [send, recv] = buffers.pointers(slot, ranks_.local[slot].rank, each, offset);
        abi_.require(enqueue(slot, each, send, recv), each.what.name(), ends_[slot].comm);
      }
    };
    shape.members.empty() ? on_each(call_on) : in_group([&] { on_each(call_on); });
  }

  void check() override {
    for (const End& end : ends_) {
      rfResult_t result = rfSuccess;
      abi_.require(abi_.async_error(end.comm, &result), "CommGetAsyncError", end.comm);
      abi_.require(result, "an enqueued call", end.comm);
    }
  }

  [[nodiscard]] std::optional<rfCommInfo_t> info() const override {
    if (abi_.info == nullptr) return std::nullopt;
    rfCommInfo_t info{};
    info.size = sizeof info;
    abi_.require(abi_.info(ends_.front().comm, &info), "CommGetInfo");
    return info;
  }

  [[nodiscard]] rfComm_t handle() const override { return ends_.front().comm; }
  [[nodiscard]] const Abi* abi() const override { return &abi_; }

  void close() override {
    ranks_.team.align();
    const auto deregister = windows_ ? abi_.deregister_window : abi_.deregister_buffer;
    for (End& end : ends_) {
      for (void* handle : std::exchange(end.handles, {})) {
        if (handle != nullptr)
          abi_.require(deregister(end.comm, handle), "deregistering", end.comm);
      }
    }
    ranks_.team.align();
    for (End& end : ends_) {
      abi_.require(abi_.destroy(std::exchange(end.comm, nullptr)), "CommDestroy");
    }
  }

 private:
  struct End {
    rfComm_t comm = nullptr;
    std::array<void*, 2> handles{};
    std::map<rfDataType_t, rfRedOp_t> halving;
  };

  template <class Calls>
  void in_group(Calls calls) {
    abi_.require(abi_.group_start(), "GroupStart");
    try {
      calls();
    } catch (...) {
      abi_.group_end();  // or the abort that follows would be part of the group
      throw;
    }
    abi_.require(abi_.group_end(), "GroupEnd", ends_.front().comm);
  }

  /// One thread drives all the local ranks, so several need a group.
  template <class Step>
  void on_each(Step step) {
    if (ends_.size() == 1) return step(0);
    in_group([&] {
      for (size_t slot = 0; slot < ends_.size(); ++slot) step(slot);
    });
  }

  /// The PreMulSum that the pattern expects.
  rfRedOp_t halving(End& end, rfDataType_t type) const {
    const auto [found, is_new] = end.halving.try_emplace(type);
    if (!is_new) return found->second;
    if (abi_.make_operator == nullptr) throw UsageError(abi_.path + " has no PreMulSum");
    uint64_t scalar =
        pattern::encode(make_pattern(type, true, Op::PreMulSum, 1, 0), kPreMultiplier);
    abi_.require(abi_.make_operator(&found->second, &scalar, type, rfScalarHostImmediate, end.comm),
                 "RedOpCreatePreMulSum", end.comm);
    return found->second;
  }

  rfResult_t enqueue(size_t slot, const Shape& shape, const std::byte* send, std::byte* recv) {
    const size_t count = shape.count;
    const rfDataType_t type = shape.what.type;
    const rfRedOp_t op = shape.what.op == Op::PreMulSum ? halving(ends_[slot], type)
                                                        : static_cast<rfRedOp_t>(shape.what.op);
    const int root = shape.what.root;
    rfComm_t comm = ends_[slot].comm;
    void* stream = ranks_.local[slot].stream.get();
    switch (shape.what.operation) {
      case Operation::AllReduce:
        return abi_.all_reduce(send, recv, count, type, op, comm, stream);
      case Operation::Broadcast:
        return abi_.broadcast(send, recv, count, type, root, comm, stream);
      case Operation::Reduce:
        return abi_.reduce(send, recv, count, type, op, root, comm, stream);
      case Operation::AllGather:
        return abi_.all_gather(send, recv, count, type, comm, stream);
      case Operation::ReduceScatter:
        return abi_.reduce_scatter(send, recv, count, type, op, comm, stream);
      case Operation::AlltoAll:
        if (abi_.alltoall == nullptr || shape.what.as_sends) break;
        return abi_.alltoall(send, recv, count, type, comm, stream);
      case Operation::AlltoAllv:
        if (abi_.alltoallv == nullptr) break;
        counts_.assign(shape.ranks, count);
        starts_.resize(shape.ranks);
        for (size_t peer = 0; peer < starts_.size(); ++peer) starts_[peer] = peer * count;
        return abi_.alltoallv(send, counts_.data(), starts_.data(), recv, counts_.data(),
                              starts_.data(), type, comm, stream);
      case Operation::Gather:
        if (abi_.gather == nullptr) break;
        return abi_.gather(send, recv, count, type, root, comm, stream);
      case Operation::Scatter:
        if (abi_.scatter == nullptr) break;
        return abi_.scatter(send, recv, count, type, root, comm, stream);
      case Operation::SendRecv:
        break;
      case Operation::Barrier:
        return abi_.barrier(comm, stream);
    }
    in_group([&] { exchange(slot, shape, send, recv); });
    return rfSuccess;
  }

  /// The collective as sends and receives.
  void exchange(size_t slot, const Shape& shape, const std::byte* send, std::byte* recv) {
    const LocalRank& self = ranks_.local[slot];
    rfComm_t comm = ends_[slot].comm;
    const auto flows = [&](int from, int to) {
      if (shape.what.operation == Operation::SendRecv) return to == (from + 1) % shape.ranks;
      return shape.has_input(from) && shape.has_output(to) && (from != to || !shape.what.in_place);
    };
    const size_t send_stride = shape.send_parts() > 1 ? shape.part_bytes() : 0;
    const size_t recv_stride = shape.recv_parts() > 1 ? shape.part_bytes() : 0;
    for (int peer = 0; peer < shape.ranks; ++peer) {
      if (flows(self.rank, peer)) {
        abi_.require(abi_.send(send + peer * send_stride, shape.count, shape.what.type, peer, comm,
                               self.stream.get()),
                     "Send", comm);
      }
      if (flows(peer, self.rank)) {
        abi_.require(abi_.recv(recv + peer * recv_stride, shape.count, shape.what.type, peer, comm,
                               self.stream.get()),
                     "Recv", comm);
      }
    }
  }

  const Abi& abi_;
  const Ranks& ranks_;
  std::vector<End> ends_;
  bool windows_ = false;
  std::vector<size_t> counts_;
  std::vector<size_t> starts_;
};

}  // namespace

void Abi::raise(rfResult_t result, const char* call, rfComm_t comm) const {
  const char* detail = last_error == nullptr ? nullptr : last_error(comm);
  const bool has_detail = detail != nullptr && *detail != '\0';
  if (path.empty() && has_detail) throw Error(result, detail);
  fail(result, "{}{}{} failed: {}{}{}", path, path.empty() ? "" : ": ", call, error_string(result),
       has_detail ? ": " : "", has_detail ? detail : "");
}

gpu::Memory Abi::adopt(void* memory, int device) const {
  return {static_cast<std::byte*>(memory), [release = mem_free, device](std::byte* data) {
            try {
              const gpu::DeviceScope scope(device);
              release(data);
            } catch (const Error& error) {
              print_failure(error.what());
            }
          }};
}

std::unique_ptr<Communicator> connect_through(const Abi& abi, const Ranks& ranks,
                                              const InitRank& init_rank) {
  auto communicator = std::make_unique<AbiCommunicator>(abi, ranks);
  communicator->create(init_rank);
  return communicator;
}

}  // namespace rf::bench
