#include "transport/network_worker.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "base/copy.hpp"

namespace rf {
namespace {

constexpr unsigned kPacketHandler = 1;
constexpr std::chrono::milliseconds kMaxClosing{200};
/// UCX's own settings can rule out sending at once.
constexpr std::chrono::seconds kMaxHailing{1};
/// What UCX puts before a payload in a TCP stream.
constexpr uintptr_t kTcpPrefixBytes = 13;

ucp_request_param_t request_for(void* transfer) {
  ucp_request_param_t request{};
  request.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  request.user_data = transfer;
  request.memory_type = UCS_MEMORY_TYPE_HOST;
  return request;
}

}  // namespace

Worker::Worker(const std::string& devices, Listener& listener)
    : listener_(listener),
      context_(make_ucx_context(devices)),
      worker_(nullptr, ucx().ucp_worker_destroy) {
  // RDMA moves a whole message straight into its slot, by UCX's rendezvous protocol. Over TCP that
  // takes four more packets than sending at once, and the handshake that UCX 1.13 may abort in.
  only_tcp_ = std::ranges::all_of(transports_of(context_),
                                  [](const UcxTransport& each) { return each.transport == "tcp"; });
  if (only_tcp_) part_bytes_ = tcp_part_bytes();
  fragile_ = only_tcp_ && std::string_view(ucx().ucp_get_version_string()).starts_with("1.13.");

  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check_ucx(ucx().ucp_worker_create(context_.get(), &params, &worker), "make a worker");
  worker_.reset(worker);

  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = kPacketHandler;
  handler.arg = this;
  handler.cb = [](void* self, const void* header, size_t header_bytes, void* data, size_t bytes,
                  const ucp_am_recv_param_t* param) {
    static_cast<Worker*>(self)->receive({static_cast<const std::byte*>(header), header_bytes}, data,
                                        bytes,
                                        (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
    return UCS_OK;
  };
  check_ucx(ucx().ucp_worker_set_am_recv_handler(worker, &handler), "set a handler");
  check_ucx(ucx().ucp_worker_get_efd(worker, &fd_), "give a descriptor to wait on");

  ucp_address_t* address = nullptr;
  size_t bytes = 0;
  check_ucx(ucx().ucp_worker_get_address(worker, &address, &bytes), "give its address");
  const auto* first = reinterpret_cast<const std::byte*>(address);
  address_.assign(first, first + bytes);
  ucx().ucp_worker_release_address(worker, address);
}

Worker::~Worker() {
  const UcxCall call;
  // A handshake that came after its endpoint was closed would leave a reply queued: see `hail`.
  // Over TCP the worker's end cancels everything by itself.
  if (!fragile_ && !halted_) close_endpoints();
  worker_.reset();
  context_.reset();
}

void Worker::close_endpoints() {
  const Clock::time_point deadline = Clock::now() + kMaxClosing;
  ucp_request_param_t forced{};
  forced.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  forced.flags = UCP_EP_CLOSE_FLAG_FORCE;
  for (const auto& [peer, endpoint] : endpoints_) {
    void* request = ucx().ucp_ep_close_nbx(endpoint.handle, &forced);
    if (!UCS_PTR_IS_PTR(request)) continue;
    while (ucx().ucp_request_check_status(request) == UCS_INPROGRESS && Clock::now() < deadline) {
      progress();
    }
    ucx().ucp_request_free(request);
  }
  while ((progress() || busy()) && Clock::now() < deadline) {
  }
}

void Worker::connect(int peer, const Bytes& address) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* self, ucp_ep_h failed, ucs_status_t status) {
    const Worker& worker = *static_cast<Worker*>(self);
    for (const auto& [rank, endpoint] : worker.endpoints_) {
      if (endpoint.handle == failed) worker.listener_.failed(rank, status);
    }
  };
  ucp_ep_h endpoint = nullptr;
  check_ucx(ucx().ucp_ep_create(worker_.get(), &params, &endpoint), "connect");
  endpoints_[peer] = {endpoint, Clock::now()};
}

// The first send that has to wait starts a handshake, and UCX 1.13 aborts the process if a TCP
// connection ends while the reply is queued. So both ends first show, with a send that may not
// wait, that their connections are up; the handshake follows while those are still idle.
bool Worker::hail(int peer, const Packet& packet) {
  Endpoint& endpoint = endpoints_.at(peer);
  if (!fragile_ || Clock::now() - endpoint.made_at > kMaxHailing) {
    send(peer, {packet, {}});
    return true;
  }
  ucp_request_param_t request{};
  request.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
  const ucs_status_t status = UCS_PTR_STATUS(ucx().ucp_am_send_nbx(
      endpoint.handle, kPacketHandler, &packet, sizeof packet, nullptr, 0, &request));
  if (status != UCS_OK && status != UCS_ERR_NO_RESOURCE) listener_.failed(peer, status);
  return status == UCS_OK;
}

Worker::Transfer& Worker::start_transfer(int peer, const Packet& packet, size_t bytes) {
  if (spare_.empty()) {
    spare_.reserve(2 * transfers_.size() + 1);  // so that ending one never allocates
    spare_.push_back(&transfers_.emplace_back());
  }
  Transfer& transfer = *spare_.back();
  spare_.pop_back();
  return transfer = {this, peer, {packet}, bytes};
}

void Worker::end_transfer(Transfer& transfer, ucs_status_t status, bool received) {
  if (status != UCS_OK) {
    listener_.failed(transfer.peer, status);
  } else if (received) {
    listener_.complete(transfer.header.packet, transfer.bytes);
  }
  if (transfer.lent) --loans_;
  spare_.push_back(&transfer);
}

// The kernel mostly copies a send to the start of a page, so a payload that starts on a page too
// lands just ahead of itself, which is the slow case of base/copy.hpp. Its first bytes then travel
// in the header, which UCX puts last. The link carries the same bytes.
size_t Worker::lead_bytes(std::span<const std::byte> payload) const {
  const auto from = reinterpret_cast<uintptr_t>(payload.data());
  return only_tcp_ && copies_slowly(kTcpPrefixBytes, from, payload.size()) ? sizeof(Header::lead)
                                                                           : 0;
}

void Worker::send(int peer, const Shipment& shipment) {
  Transfer& transfer = start_transfer(peer, shipment.packet, shipment.payload.size());
  transfer.lent = shipment.lent;
  if (transfer.lent) ++loans_;
  ucp_request_param_t request = request_for(&transfer);
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  Endpoint& endpoint = endpoints_.at(peer);
  // Starts the handshake: see `hail`.
  if (!std::exchange(endpoint.used, true)) request.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
  request.flags = only_tcp_ ? UCP_AM_SEND_FLAG_EAGER : 0;
  request.cb.send = [](void* finished, ucs_status_t status, void* data) {
    auto* sent = static_cast<Transfer*>(data);
    sent->worker->end_transfer(*sent, status, false);
    ucx().ucp_request_free(finished);
  };
  const size_t lead = lead_bytes(shipment.payload);
  std::ranges::copy(shipment.payload.first(lead), transfer.header.lead.begin());
  const std::span rest = shipment.payload.subspan(lead);
  void* pending = ucx().ucp_am_send_nbx(endpoint.handle, kPacketHandler, &transfer.header,
                                        sizeof(Packet) + lead, rest.data(), rest.size(), &request);
  if (!UCS_PTR_IS_PTR(pending)) end_transfer(transfer, UCS_PTR_STATUS(pending), false);
}

void Worker::deliver(Packet packet, size_t at, std::span<const std::byte> piece, std::byte* place) {
  packet.offset += static_cast<uint32_t>(at);
  if (piece.empty() || listener_.take(packet, piece)) return;
  copy_bytes(place + at, piece.data(), piece.size());
}

void Worker::receive(std::span<const std::byte> header, void* data, size_t bytes, bool rendezvous) {
  if (header.size() < sizeof(Packet)) return;
  Packet packet;
  std::memcpy(static_cast<void*>(&packet), header.data(), sizeof packet);
  const std::span lead = header.subspan(sizeof packet);
  const size_t total = std::max(bytes, lead.size() + bytes);  // a peer's length mustn't wrap
  std::byte* place = nullptr;
  if (!listener_.begin(packet, total, place)) return;
  deliver(packet, 0, lead, place);
  if (!rendezvous) {
    deliver(packet, lead.size(), {static_cast<const std::byte*>(data), bytes}, place);
    listener_.complete(packet, total);
    return;
  }
  try {
    Transfer& transfer = start_transfer(packet.from, packet, total);
    ucp_request_param_t request = request_for(&transfer);
    request.cb.recv_am = [](void* finished, ucs_status_t status, size_t /*bytes*/, void* context) {
      auto* received = static_cast<Transfer*>(context);
      received->worker->end_transfer(*received, status, true);
      ucx().ucp_request_free(finished);
    };
    void* pending =
        ucx().ucp_am_recv_data_nbx(worker_.get(), data, place + lead.size(), bytes, &request);
    if (!UCS_PTR_IS_PTR(pending)) end_transfer(transfer, UCS_PTR_STATUS(pending), true);
  } catch (const std::bad_alloc&) {
    listener_.failed(packet.from, UCS_ERR_NO_MEMORY);
  }
}

bool Worker::progress() { return ucx().ucp_worker_progress(worker_.get()) != 0; }

bool Worker::arm() { return ucx().ucp_worker_arm(worker_.get()) != UCS_ERR_BUSY; }

}  // namespace rf
