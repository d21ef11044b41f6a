#include "transport/network/endpoint.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/copy.hpp"
#include "platform/side.hpp"
#include "transport/network/worker.hpp"

namespace rf {
namespace {

/// Over RDMA, a longer payload is written straight to its target.
constexpr uint32_t kMostInlineBytes = 4096;
/// UCX's own settings can rule out sending at once.
constexpr std::chrono::seconds kMaxHailing{1};
/// What UCX puts before a payload in a TCP stream.
constexpr uintptr_t kTcpPrefixBytes = 13;
/// More than all credits together allow a peer to have on their way.
constexpr size_t kMostStashed = 4096;

void require(bool kept, const char* breach) {
  if (!kept) fail(rfRemoteError, "it sent {}", breach);
}

bool names_slots(uint64_t where) { return locator::generation_of(where) == 0; }

Window as_window(std::span<std::byte> memory) { return {memory.data(), memory.size()}; }

Envelope envelope_of(std::span<const std::byte> header) {
  Envelope envelope;
  std::memcpy(static_cast<void*>(&envelope), header.data(), sizeof envelope);
  return envelope;
}

}  // namespace

UcxEndpoint::UcxEndpoint(Worker& worker, int peer, const ConnectionMemory& memory, uint64_t secret,
                         uint32_t start)
    : worker_(worker),
      peer_(peer),
      memory_(memory),
      slots_(worker.registers(memory.slots, memory.on_gpu)),
      secret_(secret),
      start_(start) {}

void UcxEndpoint::connect(ucp_ep_h handle, uint64_t peers_secret, const Bytes& slots_key) {
  handle_ = handle;
  peers_secret_ = peers_secret;
  connected_at_ = Clock::now();
  if (!worker_.uses_rma()) return;
  WindowKey& key = keys_[kMaxWindows].key = WindowKey(handle, slots_key);
  key.bytes /= 2;  // the rest are its outgoing slots
}

const Registration* UcxEndpoint::own_window(uint64_t where) const {
  return names_slots(where) ? &slots_ : worker_.find_window(where);
}

// ---- Requests ----

UcxEndpoint::Operation& UcxEndpoint::new_operation() {
  Operation& operation = operations_.emplace_back();
  operation.owner = this;
  return operation;
}

UcxEndpoint::Operation& UcxEndpoint::operation_with_room(size_t stores, bool for_payload) {
  if (sent_ == operations_.size()) return new_operation();
  Operation& last = operations_.back();
  const Envelope& envelope = last.header.envelope;
  const bool taken = last.writes || last.flushed.bytes != 0 ||
                     (for_payload && (last.bytes != 0 || envelope.signal.bytes != 0));
  return taken || envelope.stores + stores > Envelope::kMaxStores ? new_operation() : last;
}

void UcxEndpoint::add(const NetworkRequest& request) {
  if (closed_ && request.kind() != NetworkRequest::Kind::Flush) return;
  switch (request.kind()) {
    case NetworkRequest::Kind::Put:
      add_put(request);
      break;
    case NetworkRequest::Kind::Credit:
      credits_.try_emplace(request.queue(), start_, start_).first->second.latest = request.value();
      break;
    case NetworkRequest::Kind::Header: {
      WireHeader& header = operation_with_room(CallHeader::kWords, false).header;

      for (uint32_t i = 0; i < CallHeader::kWords; ++i) {
        header.stores.at(header.envelope.stores++) = {request.at() + 8 * i, 8,
                                                      tagged(request.word[2 + i], request.value())};
      }
      break;
    }
    case NetworkRequest::Kind::Flush:
      new_operation().flushed = {request.at(), 4, request.value()};
  }
}

void UcxEndpoint::add_put(const NetworkRequest& request) {
  const uint64_t from = request.source();
  const uint32_t bytes = request.bytes();
  const Registration* window = locator::names_window(from) ? own_window(from) : nullptr;
  const std::byte* source = nullptr;
  if (window != nullptr) {
    source = locator::inside(as_window(window == &slots_ ? memory_.out_slots() : window->memory()),
                             from, bytes);
  } else if (!locator::names_window(from) && !worker_.uses_rma()) {
    source = reinterpret_cast<const std::byte*>(from);
  }
  if (source == nullptr) fail(rfInternalError, "this rank put {} bytes from no window", bytes);

  const bool as_messages = (request.word[1] & NetworkRequest::kAsMessages) != 0;
  std::shared_ptr<Bytes> copied;
  if (window != nullptr && window->by_copies()) {
    copied = std::make_shared<Bytes>(bytes);
    window->copier().download(copied->data(), source, bytes);
    source = copied->data();
    window = nullptr;
  }

  const uint64_t target = request.target();
  const bool on_gpu = window != nullptr && window->on_gpu();
  // What lies behind the peer's key may not be known yet, so only its slots take a payload.
  const bool writes = worker_.uses_rma() && bytes != 0 && !as_messages && !copied &&
                      (bytes > kMostInlineBytes || on_gpu || !names_slots(target) ||
                       handle_ == nullptr || keys_.at(kMaxWindows).key.on_gpu);
  const uint32_t most = writes ? bytes : worker_.part_bytes();
  uint32_t at = 0;
  do {
    Operation& operation = writes ? new_operation() : operation_with_room(0, true);
    Envelope& envelope = operation.header.envelope;
    operation.writes = writes;
    operation.source = source + at;
    operation.copied = copied;
    operation.bytes = std::min(most, bytes - at);
    operation.source_on_gpu = on_gpu;
    operation.source_handle = window != nullptr ? window->handle() : nullptr;
    envelope.target = target + at;
    at += operation.bytes;
    if (at == bytes && request.at() != 0) envelope.signal = {request.at(), 4, request.value()};
  } while (at != bytes);
}

void UcxEndpoint::add_aside(Envelope::Kind kind, uint64_t target, Bytes payload) {
  Aside& aside = asides_.emplace_back();
  aside.payload = std::move(payload);
  aside.operation.owner = this;
  aside.operation.header.envelope.kind = kind;
  aside.operation.header.envelope.target = target;
  aside.operation.source = aside.payload.data();
  aside.operation.bytes = static_cast<uint32_t>(aside.payload.size());
}

bool UcxEndpoint::ask_receipt() {
  if (closed_ || !awaits_receipt_ || std::exchange(asked_receipt_, true)) return false;
  new_operation().header.envelope.asks_receipt = 1;
  return true;
}

// ---- Sending ----

// A message of its own costs a system call at each end, so a credit waits for a ride until the peer
// is about to run out of slots.
bool UcxEndpoint::credit_is_urgent() const {
  return std::ranges::any_of(credits_, [&](const auto& entry) {
    const auto& [queue, credit] = entry;
    const uint32_t filled = cpu::poll(&flags_in(memory_.control.data(), queue)->filled);
    return credit.latest != credit.sent && filled - credit.sent >= kSlotsPerLink - 1;
  });
}

void UcxEndpoint::attach_credits(WireHeader& header) {
  for (auto& [queue, credit] : credits_) {
    if (credit.latest == credit.sent || header.envelope.stores == Envelope::kMaxStores) continue;
    const auto at = static_cast<uint32_t>(InboxLayout::flags_at(queue) + offsetof(Flags, drained));
    header.stores.at(header.envelope.stores++) = {at, 4, credit.sent = credit.latest};
  }
}

// The first send that has to wait starts a handshake, and UCX aborts the process if a TCP
// connection ends while that is queued. So both ends first show, with a send that may not
// wait, that their connections are up; the handshake follows while those are still idle.
bool UcxEndpoint::hail() {
  if (worker_.rdma()) return true;
  if (Clock::now() - connected_at_ > kMaxHailing) {
    add_aside(Envelope::Kind::Hail, 0, {});
    return true;
  }
  Envelope envelope;
  envelope.kind = Envelope::Kind::Hail;
  envelope.secret = peers_secret_;
  envelope.from = worker_.rank();
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
  const ucs_status_t status = UCS_PTR_STATUS(ucx().ucp_am_send_nbx(
      handle_, Worker::kHandler, &envelope, sizeof envelope, nullptr, 0, &parameters));
  if (status != UCS_OK && status != UCS_ERR_NO_RESOURCE) worker_.lose(*this, status);
  return status == UCS_OK;
}

bool UcxEndpoint::pump(bool& flushed) {
  const bool open = !closed_ && handle_ != nullptr;
  if (open) hailed_ = hailed_ || hail();
  if (open && hailed_) send_what_can_go();
  if (closed_) started_ = sent_ = operations_.size();
  for (; sent_ != 0 && operations_.front().unfinished == 0; --sent_, --started_) {
    if (const Store& done = operations_.front().flushed; done.bytes != 0) {
      store(done);
      flushed = true;
    }
    operations_.pop_front();
  }
  return open && !hailed_;
}

void UcxEndpoint::send_what_can_go() {
  if (worker_.rdma() || heard_) {
    for (; started_ < operations_.size() && !closed_; ++started_) {
      if (operations_[started_].writes && !start_write(operations_[started_])) break;
    }
    for (;;) {
      if (sent_ == operations_.size() && credit_is_urgent()) {
        new_operation();
        ++started_;
      }
      if (closed_ || sent_ == started_ || operations_[sent_].unfinished != 0) break;
      if (Operation& operation = operations_[sent_++]; operation.flushed.bytes == 0)
        send(operation);
    }
  }
  for (Aside& aside : asides_) {
    if (!std::exchange(aside.sent, true)) send(aside.operation);
  }
  asides_.remove_if([](const Aside& aside) { return aside.operation.unfinished == 0; });
}

/// Null until the peer has answered.
const WindowKey* UcxEndpoint::find_key(uint64_t target) {
  KnownKey& known = keys_[names_slots(target) ? kMaxWindows : locator::window_of(target)];
  if (known.generation != locator::generation_of(target)) {
    known = {locator::generation_of(target), {}};
    add_aside(Envelope::Kind::AskKey, target, {});
  }
  return known.key.handle ? &known.key : nullptr;
}

ucp_request_param_t UcxEndpoint::parameters_for(Operation& operation) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  parameters.user_data = &operation;
  parameters.cb.send = [](void* request, ucs_status_t status, void* data) {
    auto& finished = *static_cast<Operation*>(data);
    --finished.unfinished;
    finished.owner->worker_.finish(*finished.owner, status);
    ucx().ucp_request_free(request);
  };
  return parameters;
}

void UcxEndpoint::track(Operation& operation, void* request) {
  if (UCS_PTR_IS_PTR(request)) {
    ++operation.unfinished;
    worker_.start();
  } else if (UCS_PTR_IS_ERR(request)) {
    worker_.lose(*this, UCS_PTR_STATUS(request));
  }
}

bool UcxEndpoint::start_write(Operation& operation) {
  Envelope& envelope = operation.header.envelope;
  const WindowKey* key = find_key(envelope.target);
  if (key == nullptr) return false;
  const uint64_t offset = locator::offset_of(envelope.target);
  if (offset + operation.bytes > key->bytes) {
    fail(rfRemoteError, "it offered {} bytes that lie outside its window", operation.bytes);
  }
  ucp_request_param_t parameters = parameters_for(operation);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH;
  parameters.memory_type = ucx_memory_type(operation.source_on_gpu);
  parameters.memh = operation.source_handle;
  track(operation, ucx().ucp_put_nbx(handle_, operation.source, operation.bytes, key->base + offset,
                                     key->handle.get(), &parameters));
  parameters = parameters_for(operation);
  track(operation, ucx().ucp_ep_flush_nbx(handle_, &parameters));
  envelope.read_first = key->on_gpu || worker_.always_reads_back() ? 1 : 0;
  worker_.count(operation.bytes, !names_slots(envelope.target));
  return true;
}

void UcxEndpoint::send(Operation& operation) {
  Envelope& envelope = operation.header.envelope;
  envelope.secret = peers_secret_;
  envelope.from = worker_.rank();
  envelope.received = received_;
  if (envelope.kind == Envelope::Kind::Data) {
    envelope.sequence = sequence_++;
    if (envelope.stores != 0 || envelope.signal.bytes != 0) {
      last_news_ = sequence_;
      awaits_receipt_ = true;
      asked_receipt_ = false;
    }
    attach_credits(operation.header);
  }
  std::span payload(operation.source, operation.writes ? 0 : operation.bytes);
  if (envelope.kind == Envelope::Kind::Data)
    worker_.count(payload.size(), !names_slots(envelope.target));

  // The kernel mostly copies a send to the start of a page, so a payload that starts on a page too
  // lands just ahead of itself, which is the slow case of base/copy.hpp. Its first bytes then
  // travel in the header, which UCX puts last. The link carries the same bytes.
  size_t header_bytes = sizeof envelope + envelope.stores * sizeof(Store);
  const auto address = reinterpret_cast<uintptr_t>(payload.data());
  if (!worker_.rdma() && copies_slowly(kTcpPrefixBytes, address, payload.size())) {
    std::memcpy(reinterpret_cast<std::byte*>(&operation.header) + header_bytes, payload.data(),
                WireHeader::kLeadBytes);
    header_bytes += WireHeader::kLeadBytes;
    payload = payload.subspan(WireHeader::kLeadBytes);
  }

  ucp_request_param_t parameters = parameters_for(operation);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.flags = UCP_AM_SEND_FLAG_EAGER;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  if (operation.source_handle != nullptr && !payload.empty()) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = operation.source_handle;
  }
  // Starts the handshake: see `hail`.
  if (!std::exchange(used_, true) && !worker_.rdma()) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
  }
  track(operation, ucx().ucp_am_send_nbx(handle_, Worker::kHandler, &operation.header, header_bytes,
                                         payload.data(), payload.size(), &parameters));
}

// ---- Receiving ----

bool UcxEndpoint::receive(std::span<const std::byte> header, std::span<const std::byte> payload,
                          Receiver* receiver) {
  const Envelope envelope = envelope_of(header);
  if (deaf_ || envelope.secret != secret_) return false;
  heard_ = true;
  if (static_cast<int32_t>(envelope.received - last_news_) >= 0) awaits_receipt_ = false;
  if (envelope.kind == Envelope::Kind::AskKey) {
    const Registration* window = worker_.find_window(envelope.target);
    add_aside(Envelope::Kind::Key, envelope.target,
              window != nullptr ? window->packed_key() : Bytes());
  } else if (envelope.kind == Envelope::Kind::Key) {
    const auto known = keys_.find(locator::window_of(envelope.target));
    require(known != keys_.end() && !known->second.key.handle, "a key that nobody asked for");
    require(!payload.empty(), "the name of a window that it doesn't have");
    known->second.key = WindowKey(handle_, payload);
  }
  if (envelope.kind != Envelope::Kind::Data) return false;

  // UCX promises no order, and nothing may wait for the adapter inside its callback.
  if (envelope.sequence != received_ || envelope.read_first != 0) {
    require(envelope.sequence - received_ < kMostStashed, "a message out of turn");
    stash_[envelope.sequence] = {{header.begin(), header.end()}, {payload.begin(), payload.end()}};
    return false;
  }
  apply(envelope, header, payload, receiver);
  return true;
}

bool UcxEndpoint::catch_up() {
  bool applied = false;
  while (!deaf_ && stash_.contains(received_)) {
    // It stays in the stash meanwhile, and so keeps the later ones there.
    const Stashed& next = stash_.at(received_);
    const Envelope envelope = envelope_of(next.header);
    if (envelope.read_first != 0) {
      const Registration* window = own_window(envelope.target);
      require(window != nullptr && locator::offset_of(envelope.target) < window->memory().size(),
              "bytes for no window");
      worker_.read_back(*window, locator::offset_of(envelope.target));
    }
    apply(envelope, next.header, next.payload, nullptr);
    stash_.erase(envelope.sequence);
    applied = true;
  }
  return applied;
}

void UcxEndpoint::apply(const Envelope& envelope, std::span<const std::byte> header,
                        std::span<const std::byte> payload, Receiver* receiver) {
  Reader reader(header.subspan(sizeof envelope));
  for (uint32_t i = 0; i < envelope.stores; ++i) store(reader.get<Store>());
  const std::span lead = header.subspan(sizeof envelope + envelope.stores * sizeof(Store));
  place(envelope.target, lead, receiver);
  place(envelope.target + lead.size(), payload, receiver);
  if (envelope.signal.bytes != 0) store(envelope.signal);
  ++received_;
  if (envelope.asks_receipt != 0) operation_with_room(0, false);
}

void UcxEndpoint::place(uint64_t target, std::span<const std::byte> bytes, Receiver* receiver) {
  if (bytes.empty()) return;
  const Registration* window = own_window(target);
  require(window != nullptr && (!window->on_gpu() || window->by_copies()), "bytes for no window");
  const bool to_slots = window == &slots_;
  std::byte* at = locator::inside(as_window(to_slots ? memory_.in_slots() : window->memory()),
                                  target, bytes.size());
  require(at != nullptr, "bytes beyond the end of a window");
  if (to_slots && receiver != nullptr && receiver->take(peer_, locator::offset_of(target), bytes)) {
    return;
  }
  window->by_copies() ? window->copier().upload(at, bytes.data(), bytes.size())
                      : copy_bytes(at, bytes.data(), bytes.size());
}

// Pairs with the executor's poll, or its read of a header.
void UcxEndpoint::store(const Store& store) const {
  require((store.bytes == 4 || store.bytes == 8) && store.at % store.bytes == 0 &&
              store.at < memory_.control.size(),
          "a signal for no counter");
  std::byte* at = memory_.control.data() + store.at;
  if (store.bytes == 4) {
    cpu::store_relaxed(reinterpret_cast<uint32_t*>(at), static_cast<uint32_t>(store.value));
  } else {
    cpu::store_relaxed(reinterpret_cast<uint64_t*>(at), store.value);
  }
}

}  // namespace rf
