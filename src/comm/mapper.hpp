// Maps and unmaps the windows that peers share with this rank. It has a thread of its own, started
// at first need, because a GPU runtime may make these calls wait for running kernels.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "bootstrap/mesh.hpp"
#include "executor/executor.hpp"

namespace rf {

/// The body of every message on Topic::Window.
struct WindowMessage {
  enum class Kind : uint32_t { Share, Withdraw, Done, Refused };
  Kind kind = Kind::Share;
  uint32_t window = 0;
  uint64_t serial = 0;   ///< which an answer repeats
  uint64_t address = 0;  ///< for ranks of the owner's process
  uint64_t bytes = 0;
  gpu::IpcHandle handle{};
};

class Mapper {
 public:
  Mapper(Mesh& mesh, const Links& links, Executor& executor, int device)
      : mesh_(mesh), links_(links), executor_(executor), device_(device) {}
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;
  ~Mapper();

  /// A Share or a Withdraw. Doesn't block; the answer goes to the sender.
  void request(Message message);

 private:
  void serve();
  void carry_out(const Message& message, const WindowMessage& body);

  Mesh& mesh_;
  const Links& links_;
  Executor& executor_;
  int device_;
  std::map<std::pair<int, uint32_t>, std::shared_ptr<void>> mappings_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> requests_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace rf
