#include "comm/mapper.hpp"

#include "base/log.hpp"
#include "bootstrap/process.hpp"

namespace rf {

Mapper::~Mapper() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Mapper::request(Message message) {
  (void)Reader(message.body)
      .get<WindowMessage>();  // one that is cut short counts against its sender
  const std::scoped_lock lock(mutex_);
  requests_.push_back(std::move(message));
  try {
    if (!thread_.joinable()) thread_ = start_thread("rf-mapper", [this] { serve(); });
  } catch (...) {
    health_.fail(current_error());  // thrown on, it would count against the sender
  }
  changed_.notify_all();
}

void Mapper::serve() try {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return closed_ || !requests_.empty(); });
    if (closed_) return;
    const Message message = std::move(requests_.front());
    requests_.pop_front();
    lock.unlock();
    auto body = Reader(message.body).get<WindowMessage>();
    const WindowMessage::Kind kind = body.kind;
    try {
      if (kind == WindowMessage::Kind::Share || kind == WindowMessage::Kind::Withdraw) {
        carry_out(message, body);
      } else {
        on_answer_(message.from, body);
      }
      body.kind = WindowMessage::Kind::Done;
    } catch (...) {
      log(rfLogInfo, "rank {}: a buffer of rank {} will go through slots: {}", mesh_.rank(),
          message.from, current_error().what());
      body.kind = WindowMessage::Kind::Refused;
    }
    if (kind == WindowMessage::Kind::Share) {
      mesh_.send(message.from, Topic::Window, Writer().put(body).take());
    }
    lock.lock();
  }
} catch (...) {
  health_.fail(thread_failure());
}

void Mapper::carry_out(const Message& message, const WindowMessage& body) {
  const int link = links_.link_to(message.from);
  if (link < 0 || !links_.neighbours()[link].local || body.window >= kMaxWindows) {
    fail(rfRemoteError, "it has no such window");
  }
  const gpu::DeviceScope scope(device_);
  std::optional<gpu::CaptureRelaxed> relaxed;
  if (device_ != kHost) relaxed.emplace();

  const std::pair key(message.from, body.window);
  if (mappings_.contains(key)) executor_.set_peer_window(link, body.window, {});
  mappings_.erase(key);
  if (body.kind == WindowMessage::Kind::Withdraw) return;

  Window window{nullptr, body.bytes};
  std::shared_ptr<void> mapping;
  if (links_.neighbours()[link].same_process) {
    window.base = reinterpret_cast<std::byte*>(body.address);
  } else if (device_ == kHost) {
    auto memory =
        std::make_shared<SharedMemory>(SharedMemory::map(message.fd, 0, body.bytes, false));
    window.base = memory->data();
    mapping = std::move(memory);
  } else {
    gpu::Memory memory = gpu::import_memory(body.handle, body.bytes);
    if (!memory) fail(rfDeviceError, "the runtime cannot map it");
    window.base = memory.get();
    mapping = std::move(memory);
  }
  mappings_[key] = std::move(mapping);
  executor_.set_peer_window(link, body.window, window);
}

}  // namespace rf
