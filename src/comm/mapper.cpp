#include "comm/mapper.hpp"

#include "base/log.hpp"

namespace rf {

void Mapper::request(Message message) {
  // One that is cut short counts against its sender.
  const auto body = Reader(message.body).get<WindowMessage>();
  thread_.post(
      [this, body, kept = std::make_shared<Message>(std::move(message))] { serve(*kept, body); });
}

void Mapper::serve(const Message& message, WindowMessage body) {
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
}

void Mapper::carry_out(const Message& message, const WindowMessage& body) {
  const int link = links_.local_link_to(message.from);
  if (link < 0 || body.window >= kMaxWindows) {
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
