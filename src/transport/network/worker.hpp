// A UCX worker on one adapter or interface, with its endpoints and the windows that it has
// registered. Any thread may call the methods down to `fd`.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "transport/network/endpoint.hpp"
#include "transport/network/support.hpp"
#include "transport/network/ucx_context.hpp"

namespace rf {

class Worker {
 public:
  static constexpr unsigned kHandler = 1;
  static constexpr uint32_t kTestBytes = 65536;

  /// What `progress` did.
  struct Events {
    struct Loss {
      int peer;
      std::string cause;
      bool breach;  ///< of the rules, as opposed to a connection's end, which may be no fault
    };
    bool moved = false;
    bool arrived = false;  ///< something was written to an inbox
    std::vector<Loss> losses;
  };

  Worker(const UcxOptions& options, int rank);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { halt(); }

  EndpointInfo add_peer(int peer, const ConnectionMemory& memory, uint64_t secret, uint32_t start);
  void connect(int peer, const EndpointInfo& info, uint64_t peers_secret);
  void close(int peer);
  /// See UcxEndpoint::stop_sending.
  void stop_sending(int peer);
  /// Returns whether that leaves something for `progress` to send.
  bool ask_receipts();
  bool confirmed(int peer);
  bool handed_over(int peer);

  /// Throws if the adapter refuses the memory.
  void expose(uint64_t where, std::span<std::byte> memory, bool on_gpu);
  /// One that needs no adapter.
  void expose(uint64_t where, const Registration& window);
  void withdraw(uint32_t window);
  /// Throws unless bytes that the adapter writes to kTestBytes of the GPU's memory can be read
  /// back.
  void test_gpu_memory(std::span<std::byte> memory);

  /// It goes out with the next `progress`.
  void submit(const NetworkRequest& request);
  [[nodiscard]] bool has_submissions() const { return submitted_.load(); }
  /// Without `receives`, what can wait in the kernel stays there.
  void progress(Events& events, bool receives = true, Receiver* receiver = nullptr);
  /// Something is on its way that only `progress` finishes.
  [[nodiscard]] bool busy() const { return busy_.load(std::memory_order_relaxed); }
  /// Ends the worker, and so all access to memory by it, or through it by its peers.
  void halt();
  [[nodiscard]] NetworkTraffic traffic();
  /// Returns whether `fd` will now become readable when there is work; if not, there is some.
  bool arm();
  /// -1 once it has halted.
  [[nodiscard]] int fd() const { return fd_.load(std::memory_order_relaxed); }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const std::vector<UcxTransport>& transports() const { return transports_; }
  [[nodiscard]] bool rdma() const { return rdma_; }
  /// Puts are UCX's, into registered memory. Otherwise they are payloads of active messages.
  [[nodiscard]] bool uses_rma() const { return rdma_ || options_.always_rma; }

  // For its endpoints, inside its own calls.

  [[nodiscard]] bool always_reads_back() const { return options_.always_read_back; }
  [[nodiscard]] uint32_t part_bytes() const { return options_.part_bytes; }
  [[nodiscard]] Registration registers(std::span<std::byte> memory, bool on_gpu) const;
  [[nodiscard]] const Registration* find_window(uint64_t where) const;
  /// A write to a GPU may still be on the bus when the message behind it reaches the host. A read
  /// through the same adapter cannot pass it.
  void read_back(const Registration& window, uint64_t offset);
  void start() { ++unfinished_; }
  void finish(UcxEndpoint& endpoint, ucs_status_t status);
  void lose(UcxEndpoint& endpoint, ucs_status_t status);
  void count(size_t bytes, bool into_buffer);

 private:
  using Lock = std::scoped_lock<std::mutex>;
  struct Exposed {
    uint32_t generation;
    Registration registration;
  };

  ucp_ep_h make_endpoint(const Bytes& address);
  ucp_ep_h loopback();
  void await(void* request, const char* what);
  /// Into `sink_`.
  void get(const Registration& from, uint64_t offset, size_t bytes);
  void receive(std::span<const std::byte> header, std::span<const std::byte> payload);
  void list(UcxEndpoint& endpoint);
  void pump_listed();
  template <class Body>
  void attempt(UcxEndpoint& endpoint, Body body);
  void close_endpoints();

  const UcxOptions options_;
  const int rank_;
  std::mutex mutex_;
  UcxContext context_;
  std::vector<UcxTransport> transports_;
  bool rdma_;
  std::unordered_map<uint32_t, Exposed> windows_;
  std::unordered_map<int, UcxEndpoint> endpoints_;
  Bytes sink_;  ///< of `read_back`
  Registration sink_registration_;
  std::unordered_map<const Registration*, WindowKey> own_keys_;
  ucp_ep_h loopback_ = nullptr;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_;
  Bytes address_;

  std::vector<UcxEndpoint*> listed_;
  std::vector<UcxEndpoint*> pumping_;
  size_t unfinished_ = 0;
  NetworkTraffic traffic_;
  Events events_;
  /// Out of memory, which is no peer's fault and cannot be thrown through UCX.
  bool starved_ = false;
  Receiver* receiver_ = nullptr;  ///< only within `progress`

  std::mutex submissions_mutex_;
  std::vector<NetworkRequest> submissions_;
  std::vector<NetworkRequest> taken_;
  std::atomic<bool> submitted_{false};
  // Hints, which order nothing.
  std::atomic<bool> busy_{false};
  std::atomic<int> fd_{-1};
};

}  // namespace rf
