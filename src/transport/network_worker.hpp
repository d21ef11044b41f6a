// A UCX worker that carries Packets as active messages. The caller serializes all calls.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "transport/network_context.hpp"
#include "transport/network_mirror.hpp"

namespace rf {

class Worker {
 public:
  /// Called from inside UCX, so nothing here throws.
  class Listener {
   public:
    /// Says whether the packet is wanted, and where its payload belongs.
    virtual bool begin(const Packet& packet, size_t bytes, std::byte*& place) noexcept = 0;
    /// Says whether it has used a payload that lies in UCX's own buffer, so that it needs no copy.
    virtual bool take(const Packet& packet, std::span<const std::byte> payload) noexcept = 0;
    virtual void complete(const Packet& packet, size_t bytes) noexcept = 0;
    virtual void failed(int peer, ucs_status_t status) noexcept = 0;

   protected:
    ~Listener() = default;
  };

  Worker(const std::string& devices, Listener& listener);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Cancels what is on its way. Afterwards UCX touches no payload.
  ~Worker();

  [[nodiscard]] const Bytes& address() const { return address_; }
  /// The longest payload to send at once.
  [[nodiscard]] uint32_t part_bytes() const { return part_bytes_; }
  void connect(int peer, const Bytes& address);
  /// Sends the first packet to a peer, which is empty; false if that must be tried again. Nothing
  /// else may be sent until the peer's has come.
  bool hail(int peer, const Packet& packet);
  /// The payload must stay as it is until the peer has it.
  void send(int peer, const Shipment& shipment);
  bool progress();
  /// Something is on its way that only `progress` finishes.
  [[nodiscard]] bool busy() const { return spare_.size() < transfers_.size(); }
  [[nodiscard]] bool only_tcp() const { return only_tcp_; }
  [[nodiscard]] bool has_loans() const { return loans_ != 0; }
  /// The caller makes no further progress, and the worker's end makes none either.
  void halt() { halted_ = true; }
  /// Without `progress`, the kernel still keeps what arrives.
  [[nodiscard]] bool can_wait() const { return only_tcp_ && !busy(); }

  /// Returns whether `fd` will now become readable when there is work; if not, there is some.
  bool arm();
  [[nodiscard]] int fd() const { return fd_; }

 private:
  /// An active message's header: the packet alone, or with the first bytes of its payload.
  struct Header {
    Packet packet;
    std::array<std::byte, 128> lead{};  ///< see `lead_bytes`
  };
  static_assert(sizeof(Header) == sizeof(Packet) + sizeof(Header::lead));

  /// A send or a receive that UCX hasn't finished.
  struct Transfer {
    Worker* worker = nullptr;
    int peer = -1;
    Header header;
    size_t bytes = 0;
    bool lent = false;
  };

  struct Endpoint {
    ucp_ep_h handle = nullptr;
    Clock::time_point made_at;
    bool used = false;  ///< by `send`
  };

  void close_endpoints();
  Transfer& start_transfer(int peer, const Packet& packet, size_t bytes);
  void end_transfer(Transfer& transfer, ucs_status_t status, bool received);
  [[nodiscard]] size_t lead_bytes(std::span<const std::byte> payload) const;
  void receive(std::span<const std::byte> header, void* data, size_t bytes, bool rendezvous);
  void deliver(Packet packet, size_t at, std::span<const std::byte> piece, std::byte* place);

  Listener& listener_;
  std::deque<Transfer> transfers_;
  std::vector<Transfer*> spare_;
  std::map<int, Endpoint> endpoints_;
  UcxContext context_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_;
  Bytes address_;
  int fd_ = -1;
  size_t loans_ = 0;
  bool only_tcp_ = false;
  bool halted_ = false;
  bool fragile_ = false;  ///< see `hail`
  uint32_t part_bytes_ = UINT32_MAX;
};

}  // namespace rf
