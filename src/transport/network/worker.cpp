#include "transport/network/worker.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rf {
namespace {

constexpr std::chrono::milliseconds kMaxClosing{200};
/// For an access to this rank's own memory.
constexpr std::chrono::seconds kMaxLoopback{10};

}  // namespace

Worker::Worker(const UcxOptions& options, int rank)
    : options_(options),
      rank_(rank),
      context_(make_ucx_context(options)),
      transports_(transports_of(context_)),
      rdma_(std::ranges::any_of(transports_, &UcxTransport::is_rdma)),
      worker_(nullptr, ucx().ucp_worker_destroy) {
  const UcxCall call;
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check_ucx(ucx().ucp_worker_create(context_.get(), &params, &worker), "make a worker");
  worker_.reset(worker);

  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = kHandler;
  handler.arg = this;
  handler.cb = [](void* self, const void* header, size_t header_bytes, void* data, size_t bytes,
                  const ucp_am_recv_param_t* param) {
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {  // as all of ours are sent
      static_cast<Worker*>(self)->receive({static_cast<const std::byte*>(header), header_bytes},
                                          {static_cast<const std::byte*>(data), bytes});
    }
    return UCS_OK;
  };
  check_ucx(ucx().ucp_worker_set_am_recv_handler(worker, &handler), "set a handler");
  int fd = -1;
  check_ucx(ucx().ucp_worker_get_efd(worker, &fd), "give a descriptor to wait on");
  fd_ = fd;

  ucp_address_t* address = nullptr;
  size_t bytes = 0;
  check_ucx(ucx().ucp_worker_get_address(worker, &address, &bytes), "give its address");
  const auto* first = reinterpret_cast<const std::byte*>(address);
  address_.assign(first, first + bytes);
  ucx().ucp_worker_release_address(worker, address);
}

void Worker::halt() {
  const UcxCall call;
  const Lock lock(mutex_);
  if (!worker_) return;
  fd_ = -1;
  for (auto& [peer, endpoint] : endpoints_) {
    endpoint.close();
    endpoint.drop_keys();
  }
  own_keys_.clear();
  // A handshake that came after its endpoint was closed would leave a reply queued: see
  // UcxEndpoint::hail. Over TCP the worker's end cancels everything by itself.
  if (rdma_) close_endpoints();
  worker_.reset();
  windows_.clear();  // an adapter refuses writes to memory that is no longer registered
  busy_ = false;
}

void Worker::close_endpoints() {
  const Clock::time_point end = Clock::now() + kMaxClosing;
  ucp_request_param_t forced{};
  forced.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  forced.flags = UCP_EP_CLOSE_FLAG_FORCE;
  std::vector<void*> requests;
  const auto close_one = [&](ucp_ep_h handle) {
    void* request = handle != nullptr ? ucx().ucp_ep_close_nbx(handle, &forced) : nullptr;
    if (UCS_PTR_IS_PTR(request)) requests.push_back(request);
  };
  for (const auto& [peer, endpoint] : endpoints_) close_one(endpoint.handle());
  close_one(loopback_);
  for (void* request : requests) {
    while (ucx().ucp_request_check_status(request) == UCS_INPROGRESS && Clock::now() < end) {
      ucx().ucp_worker_progress(worker_.get());
    }
    ucx().ucp_request_free(request);
  }
  while ((ucx().ucp_worker_progress(worker_.get()) != 0 || unfinished_ != 0) &&
         Clock::now() < end) {
  }
}

// ---- Peers ----

EndpointInfo Worker::add_peer(int peer, const ConnectionMemory& memory, uint64_t secret,
                              uint32_t start) {
  const UcxCall call;
  const Lock lock(mutex_);
  const UcxEndpoint& endpoint =
      endpoints_.try_emplace(peer, *this, peer, memory, secret, start).first->second;
  return {address_, endpoint.slots().packed_key()};
}

ucp_ep_h Worker::make_endpoint(const Bytes& address) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* self, ucp_ep_h failed, ucs_status_t status) {
    Worker& worker = *static_cast<Worker*>(self);
    for (auto& [peer, endpoint] : worker.endpoints_) {
      if (endpoint.handle() == failed) worker.lose(endpoint, status);
    }
  };
  ucp_ep_h handle = nullptr;
  check_ucx(ucx().ucp_ep_create(worker_.get(), &params, &handle), "connect");
  return handle;
}

void Worker::connect(int peer, const EndpointInfo& info, uint64_t peers_secret) {
  const UcxCall call;
  const Lock lock(mutex_);
  if (!worker_) return;
  UcxEndpoint& endpoint = endpoints_.at(peer);
  endpoint.connect(make_endpoint(info.address), peers_secret, info.slots_key);
  list(endpoint);
}

void Worker::close(int peer) {
  const Lock lock(mutex_);
  UcxEndpoint& endpoint = endpoints_.at(peer);
  endpoint.close();
  list(endpoint);
}

void Worker::stop_sending(int peer) {
  const Lock lock(mutex_);
  UcxEndpoint& endpoint = endpoints_.at(peer);
  endpoint.stop_sending();
  list(endpoint);
}

bool Worker::ask_receipts() {
  const Lock lock(mutex_);
  bool asked = false;
  for (auto& [peer, endpoint] : endpoints_) {
    if (!endpoint.ask_receipt()) continue;
    list(endpoint);
    asked = true;
  }
  return asked;
}

bool Worker::confirmed(int peer) {
  const Lock lock(mutex_);
  return !has_submissions() && endpoints_.at(peer).confirmed();
}

bool Worker::handed_over(int peer) {
  const Lock lock(mutex_);
  return !has_submissions() && endpoints_.at(peer).handed_over();
}

// ---- Memory ----

Registration Worker::registers(std::span<std::byte> memory, bool on_gpu) const {
  return {uses_rma() ? context_.get() : nullptr, memory, on_gpu};
}

void Worker::expose(uint64_t where, std::span<std::byte> memory, bool on_gpu) {
  const UcxCall call;
  const Lock lock(mutex_);
  if (!worker_) return;
  windows_[locator::window_of(where)] = {locator::generation_of(where), registers(memory, on_gpu)};
}

void Worker::expose(uint64_t where, const Registration& window) {
  const Lock lock(mutex_);
  if (worker_) windows_[locator::window_of(where)] = {locator::generation_of(where), window};
}

void Worker::withdraw(uint32_t window) {
  const UcxCall call;
  const Lock lock(mutex_);
  const auto found = windows_.find(window);
  if (found == windows_.end()) return;
  own_keys_.erase(&found->second.registration);
  windows_.erase(found);
}

const Registration* Worker::find_window(uint64_t where) const {
  const auto found = windows_.find(locator::window_of(where));
  return found != windows_.end() && found->second.generation == locator::generation_of(where)
             ? &found->second.registration
             : nullptr;
}

ucp_ep_h Worker::loopback() {
  if (loopback_ == nullptr) loopback_ = make_endpoint(address_);
  return loopback_;
}

void Worker::await(void* request, const char* what) {
  ucs_status_t status = UCS_PTR_STATUS(request);
  if (UCS_PTR_IS_PTR(request)) {
    const Clock::time_point end = Clock::now() + kMaxLoopback;
    while ((status = ucx().ucp_request_check_status(request)) == UCS_INPROGRESS &&
           Clock::now() < end) {
      ucx().ucp_worker_progress(worker_.get());
    }
    ucx().ucp_request_free(request);
  }
  check_ucx(status == UCS_INPROGRESS ? UCS_ERR_TIMED_OUT : status, what);
}

void Worker::get(const Registration& from, uint64_t offset, size_t bytes) {
  if (sink_.empty()) {
    sink_.resize(kTestBytes);
    sink_registration_ = registers(sink_, false);
  }
  const WindowKey& key = own_keys_.try_emplace(&from, loopback(), from.packed_key()).first->second;
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = sink_registration_.handle();
  await(ucx().ucp_get_nbx(loopback(), sink_.data(), bytes, key.base + offset, key.handle.get(),
                          &parameters),
        "read back what RDMA wrote");
}

void Worker::read_back(const Registration& window, uint64_t offset) {
  get(window, offset, 1);
  ++traffic_.reads_back;
}

void Worker::test_gpu_memory(std::span<std::byte> memory) {
  const UcxCall call;
  const Lock lock(mutex_);
  Bytes pattern(kTestBytes);
  for (uint32_t i = 0; i < kTestBytes; ++i) {
    pattern[i] = static_cast<std::byte>(i * 0x9e3779b1 >> 24);
  }
  const Registration on_host = registers(pattern, false);
  const Registration on_gpu = registers(memory.first(kTestBytes), true);
  // UCX passes over an adapter that cannot register the memory, and would then copy by itself.
  if (on_gpu.packed_key().size() < on_host.packed_key().size()) {
    fail(rfUnsupported, "the adapter cannot register it");
  }
  const std::shared_ptr<void> forget(nullptr, [&](void*) { own_keys_.erase(&on_gpu); });
  const WindowKey key(loopback(), on_gpu.packed_key());
  const ucp_request_param_t plain{};
  await(
      ucx().ucp_put_nbx(loopback(), pattern.data(), kTestBytes, key.base, key.handle.get(), &plain),
      "write to it");
  await(ucx().ucp_ep_flush_nbx(loopback(), &plain), "write to it");
  get(on_gpu, 0, kTestBytes);
  if (sink_ != pattern) fail(rfSystemError, "it lost the test pattern");
}

// ---- Progress ----

void Worker::submit(const NetworkRequest& request) {
  const Lock lock(submissions_mutex_);
  submissions_.push_back(request);
  submitted_.store(true);
}

void Worker::list(UcxEndpoint& endpoint) {
  if (!std::exchange(endpoint.listed, true)) listed_.push_back(&endpoint);
  busy_.store(true, std::memory_order_relaxed);
}

template <class Body>
void Worker::attempt(UcxEndpoint& endpoint, Body body) {
  try {
    body();
  } catch (const std::bad_alloc&) {
    endpoint.close();
    starved_ = true;
  } catch (...) {
    endpoint.close();
    events_.losses.push_back({endpoint.peer(), current_error().what(), true});
  }
}

void Worker::lose(UcxEndpoint& endpoint, ucs_status_t status) {
  if (endpoint.closed()) return;
  endpoint.stop_sending();
  list(endpoint);
  events_.losses.push_back({endpoint.peer(), "UCX: " + describe_ucx_status(status), false});
}

void Worker::finish(UcxEndpoint& endpoint, ucs_status_t status) {
  --unfinished_;
  if (status != UCS_OK) lose(endpoint, status);
  list(endpoint);
}

void Worker::count(size_t bytes, bool into_buffer) {
  (into_buffer ? traffic_.bytes_into_buffers : traffic_.bytes_into_slots) += bytes;
}

NetworkTraffic Worker::traffic() {
  const Lock lock(mutex_);
  return traffic_;
}

void Worker::receive(std::span<const std::byte> header, std::span<const std::byte> payload) {
  if (header.size() < sizeof(Envelope)) return;
  int32_t from = 0;
  std::memcpy(&from, header.data() + offsetof(Envelope, from), sizeof from);
  const auto found = endpoints_.find(from);
  if (found == endpoints_.end()) return;
  UcxEndpoint& endpoint = found->second;
  attempt(endpoint, [&] { events_.arrived |= endpoint.receive(header, payload, receiver_); });
  list(endpoint);
}

void Worker::pump_listed() {
  pumping_.swap(listed_);
  // Data is on some rank's critical path, where a header alone seldom is.
  std::ranges::partition(pumping_, &UcxEndpoint::has_payload_to_send);
  for (UcxEndpoint* endpoint : pumping_) {
    endpoint->listed = false;
    attempt(*endpoint, [&] {
      events_.arrived |= endpoint->catch_up();
      if (endpoint->pump(events_.arrived)) list(*endpoint);
    });
  }
  pumping_.clear();
}

void Worker::progress(Events& events, bool receives, Receiver* receiver) {
  const UcxCall call;
  const Lock lock(mutex_);
  if (has_submissions()) {
    const Lock submitting(submissions_mutex_);
    taken_.swap(submissions_);
    submitted_.store(false);
    events.moved = true;
  }
  for (const NetworkRequest& request : taken_) {
    UcxEndpoint& endpoint = endpoints_.at(request.peer());
    attempt(endpoint, [&] { endpoint.add(request); });
    list(endpoint);
  }
  taken_.clear();
  if (!worker_) return;

  pump_listed();
  if (receives || rdma_ || unfinished_ != 0) {
    receiver_ = receiver;
    events.moved |= ucx().ucp_worker_progress(worker_.get()) != 0;
    receiver_ = nullptr;
    pump_listed();
  }
  if (std::exchange(starved_, false)) throw std::bad_alloc();
  busy_.store(unfinished_ != 0 || !listed_.empty(), std::memory_order_relaxed);
  events.arrived |= std::exchange(events_.arrived, false);
  events.moved |= events.arrived;
  std::ranges::move(std::exchange(events_.losses, {}), std::back_inserter(events.losses));
}

bool Worker::arm() {
  const UcxCall call;
  const Lock lock(mutex_);
  return !worker_ || ucx().ucp_worker_arm(worker_.get()) != UCS_ERR_BUSY;
}

}  // namespace rf
