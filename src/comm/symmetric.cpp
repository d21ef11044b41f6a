#include "comm/symmetric.hpp"

#include <atomic>

#include "comm/meetings.hpp"

namespace rf {

namespace protocol = ringfence::detail;

SymmetricWindows::SymmetricWindows(const Setup& setup)
    : setup_(setup),
      revoker_("rf-revoker", [this](const Error& error) { setup_.health.fail(error); }) {
  setup_.mesh.on_message(Topic::Symmetric, [this](Message message) {
    const Lock lock(mutex_);
    hear(std::move(message));
  });
}

SymmetricWindows::~SymmetricWindows() {
  close();
  setup_.mesh.on_message(Topic::Symmetric, {});
  // The network outlives these records, and their memory may not.
  if (setup_.links.network() != nullptr && !records_.empty()) setup_.links.network()->halt();
}

Deadline SymmetricWindows::deadline() const {
  return Deadline(setup_.timeout_seconds, [&health = setup_.health] {
    if (health.failed()) throw health.cause();
  });
}

WindowHandle SymmetricWindows::add(Kind kind,
                                   const std::function<std::span<std::byte>()>& find_buffer) {
  static std::atomic<uint32_t> serial{0};
  const auto record = std::make_shared<Record>();
  record->kind = kind;
  try {
    const std::span<std::byte> buffer = find_buffer();
    const CheckedSpan& span =
        record->own.emplace(setup_.tracker, setup_.device, buffer.data(), buffer.size()).span;
    if (kind != Kind::Experts) record->registration = setup_.windows.add_registration(span);
    (void)setup_.tracker.check("buff", buffer.data(), buffer.size(), 1, Use::Write);
    open(*record);
  } catch (...) {
    record->refusal = current_error();
  }

  const Lock lock(mutex_);
  const uint32_t number = added_++ % kWindowNumbers;
  uint32_t row = 0;
  while (rows_.contains(row)) ++row;
  if (row < protocol::kWindows) {
    rows_[row] = record;
  } else if (!record->refusal) {
    record->refusal.emplace(rfInvalidUsage,
                            text("{} windows exist, which is the limit", protocol::kWindows));
  }
  record->handle = uint64_t{++serial} << 32 | number * protocol::kHandleSlots | row;
  const bool made = kind != Kind::NoWait || record->registration != 0;
  if (made) records_[number] = record;
  while (const auto ask = early_asks_.extract(number)) answer(ask.mapped(), number);
  if (made) return record->handle;
  rows_.erase(row);
  throw Error(*record->refusal);
}

void SymmetricWindows::open(Record& record) {
  const CheckedSpan& span = record.own->span;
  if (span.size() >> locator::kOffsetBits != 0) {
    fail(rfInvalidArgument, "a window of {} bytes is too large; the limit is 128 GiB", span.size());
  }
  Network* network = setup_.links.network();
  if (network == nullptr) return;
  const Windows::Name name = record.name.emplace(setup_.windows.take_name());
  PartOffer& offer = record.own->offer;
  const uint64_t where = locator::in_window(name.generation, name.window, 0);
  const rfMemoryKind_t kind = span.allocation().kind;
  const bool on_gpu = setup_.device != kHost && (kind == rfMemoryDevice || kind == rfMemoryManaged);
  const std::span memory(reinterpret_cast<std::byte*>(offer.allocation + offer.offset),
                         span.size());
  if (on_gpu && !network->reaches_gpu()) {
    network->expose_by_copies(where, memory);
    offer.by_copies = 1;
  } else if (!network->expose(where, memory, on_gpu)) {
    fail(rfSystemError,
         "the network adapter cannot register the window's {} bytes; check `ulimit -l`",
         span.size());
  }
  offer.locator = where;
}

SymmetricWindows::RecordPtr SymmetricWindows::find(WindowHandle handle) const {
  const Lock lock(mutex_);
  const auto found = records_.find(window_number(handle));
  if (found == records_.end() || found->second->handle != handle) {
    fail(rfInvalidHandle,
         "the handle isn't one that this rank's communicator has, or it was destroyed");
  }
  return found->second;
}

SymmetricWindows::Kind SymmetricWindows::kind_of(WindowHandle handle) const {
  const Kind kind = find(handle)->kind;
  if (kind == Kind::Experts) fail(rfInvalidHandle, "the handle is of experts, not of a window");
  return kind;
}

// ---- Asking and answering ----

void SymmetricWindows::hear(Message message) {
  Reader reader(message.body);
  const auto says = reader.get<Says>();
  const auto number = reader.get<uint32_t>();
  const int peer = message.from;
  const auto found = records_.find(number);
  if (says == Says::Ask) {
    const bool early =
        (number - added_) % kWindowNumbers < kWindowNumbers / 2 && found == records_.end();
    early ? (void)early_asks_.emplace(number, peer) : answer(peer, number);
  } else if (says == Says::Withdrawn) {
    hear_withdrawal(peer, number);
  } else if (says == Says::Revoked) {
    unanswered_.erase({peer, number});
  } else if (found != records_.end()) {
    found->second->answers[peer] = std::move(message);
  }
  answered_.notify_all();
}

void SymmetricWindows::answer(int peer, uint32_t number) {
  Mesh& mesh = setup_.mesh;
  const auto found = closed_ ? records_.end() : records_.find(number);
  if (found == records_.end() || found->second->refusal) {
    const std::string why =
        found == records_.end() ? "it isn't registered there" : found->second->refusal->what();
    return mesh.send(peer, Topic::Symmetric,
                     start_message(Says::Refusal, number).put_list(why).take());
  }
  Record& record = *found->second;
  record.askers.insert(peer);
  const int link = setup_.links.local_link_to(peer);
  const bool maps = link >= 0 && !setup_.links.neighbours()[link].same_process;
  mesh.send(peer, Topic::Symmetric,
            start_message(Says::Offer, number).put(record.own->offer).take(),
            maps ? record.own->fd() : -1);
}

SymmetricWindows::Reached SymmetricWindows::take_answer(const Record& record, int peer,
                                                        const Message& answer) const {
  Reader reader(answer.body);
  const auto says = reader.get<Says>();
  const auto number = reader.get<uint32_t>();
  if (says == Says::Refusal) {
    fail(rfInvalidUsage, "rank {} has no part in window {}: {}", peer, number,
         reader.get_list<std::string>());
  }
  const auto offer = reader.get<PartOffer>();
  Reached reached{{nullptr, offer.bytes, record.handle, offer.locator, 0}, {}};
  if (const int link = setup_.links.local_link_to(peer); link >= 0) {
    reached.mapped = map_part(offer, answer.fd, setup_.links.neighbours()[link], setup_.device,
                              setup_.maps_gpus);
    reached.part.base = reinterpret_cast<unsigned char*>(reached.mapped.base);
  } else if (offer.by_copies != 0) {
    if (setup_.links.network()->reaches_gpu()) {
      fail(rfUnsupported,
           "rank {} lacks GPUDirect, and rank {} has it; use memory from rfMemAllocOn with "
           "RF_DEVICE_HOST",
           peer, setup_.mesh.rank());
    }
    reached.part.route = NetworkRequest::kAsMessages;
  }
  return reached;
}

void SymmetricWindows::reach(Record& record, std::span<const int> peers) {
  if (record.refusal) throw Error(*record.refusal);
  const std::scoped_lock reaching(reaching_);
  const uint32_t number = window_number(record.handle);
  const int rank = setup_.mesh.rank();
  for (const int peer : peers) {
    if (peer != rank)
      setup_.mesh.send(peer, Topic::Symmetric, start_message(Says::Ask, number).take());
  }
  const Deadline limit = deadline();
  for (const int peer : peers) {
    Reached reached{{reinterpret_cast<unsigned char*>(record.own->span.data()),
                     record.own->offer.bytes, record.handle, record.own->offer.locator, 0},
                    {}};
    Lock lock(mutex_, std::defer_lock);
    if (peer != rank) {
      lock.lock();
      while (!answered_.wait_for(lock, Deadline::kPollInterval,
                                 [&] { return record.answers.contains(peer); })) {
        lock.unlock();
        if (const auto loss = setup_.mesh.loss(peer))
          fail(rfRemoteError, "rank {} {}", peer, loss->cause);
        if (limit.expired()) {
          fail(rfTimeout, "rank {} hadn't registered window {} after {:g} s", peer, number,
               limit.seconds());
        }
        lock.lock();
      }
      const Message answer = std::move(record.answers.extract(peer).mapped());
      lock.unlock();
      reached = take_answer(record, peer, answer);
    }
    const std::scoped_lock publishing(publishing_);
    lock.lock();
    record.used = true;
    const Part part = record.reached.try_emplace(peer, std::move(reached)).first->second.part;
    if (record.withdrawn.contains(peer)) continue;
    lock.unlock();
    setup_.tables.set_part(row_of(record.handle), peer, part);
    record.published.insert(peer);
  }
}

SymmetricWindows::Part SymmetricWindows::reach(WindowHandle handle, int peer) {
  const RecordPtr record = find(handle);
  Lock lock(mutex_);
  if (record->withdrawn.contains(peer)) {
    fail(rfInvalidHandle, "rank {} has deregistered window {}", peer, window_number(handle));
  }
  if (!record->reached.contains(peer)) {
    lock.unlock();
    reach(*record, {&peer, 1});
    lock.lock();
  }
  return record->reached.at(peer).part;
}

uint64_t SymmetricWindows::locate(const CheckedSpan& buffer) {
  const Lock lock(mutex_);
  for (const auto& [number, record] : records_) {
    if (record->refusal) continue;
    const CheckedSpan& own = record->own->span;
    const auto offset = static_cast<size_t>(buffer.data() - own.data());
    if (offset > own.size() || buffer.size() > own.size() - offset) continue;
    record->used = true;
    return record->own->offer.locator + offset;
  }
  return 0;
}

// ---- What all ranks do together ----

/// Throws the first rank's failure, or the first difference from rank 0, on every rank.
void SymmetricWindows::agree(const Record& record, uint64_t step,
                             const std::optional<Error>& failure, const std::string& terms) const {
  const Bytes mine = Writer()
                         .put(failure ? failure->code() : rfSuccess)
                         .put_list(failure ? failure->what() : terms)
                         .take();
  const Occasion occasion{kFirstWindow + (uint64_t{window_number(record.handle)} << 2 | step)};
  const std::vector<Bytes> all =
      setup_.mesh.all_gather(all_ranks(setup_.mesh), mine, deadline(), occasion);
  if (failure) throw Error(*failure);
  std::vector<std::string> said;
  for (const Bytes& each : all) {
    Reader reader(each);
    const auto code = reader.get<rfResult_t>();
    said.push_back(reader.get_list<std::string>());
    if (code == rfSuccess) continue;
    fail(code == rfUnsupported ? code : rfRemoteError, "rank {} failed: {}", said.size() - 1,
         said.back());
  }
  for (size_t rank = 1; rank < said.size(); ++rank) {
    if (said[rank] != said[0])
      fail(rfMismatch, "rank 0 has {}, but rank {} has {}", said[0], rank, said[rank]);
  }
}

void SymmetricWindows::join(WindowHandle handle, const std::string& terms) {
  const RecordPtr record = find(handle);
  try {
    agree(*record, 0, record->refusal, terms);
    std::optional<Error> failure;
    try {
      setup_.tables.connect_all();
      reach(*record, all_ranks(setup_.mesh));
    } catch (...) {
      failure = current_error();
    }
    agree(*record, 1, failure, {});
  } catch (...) {
    drop(record, false);
    throw;
  }
}

}  // namespace rf
