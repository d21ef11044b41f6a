// Maps and unmaps the windows that peers share with this rank. It has a thread of its own, started
// at first need, because a GPU runtime may make these calls wait for running kernels.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "bootstrap/mesh.hpp"
#include "comm/health.hpp"
#include "executor/executor.hpp"

namespace rf {

/// The body of every message on Topic::Window.
struct WindowMessage {
  enum class Kind : uint32_t { Share, Withdraw, Done, Refused };
  Kind kind = Kind::Share;
  uint32_t window = 0;
  uint64_t generation = 0;
  uint64_t address = 0;  ///< for ranks of the owner's process
  uint64_t bytes = 0;
  gpu::IpcHandle handle{};
};

class Mapper {
 public:
  /// Takes the answers to this rank's own windows, on the mapper's thread.
  using OnAnswer = std::function<void(int peer, const WindowMessage& answer)>;

  Mapper(Mesh& mesh, const Links& links, Executor& executor, Health& health, int device,
         OnAnswer on_answer)
      : mesh_(mesh),
        links_(links),
        executor_(executor),
        health_(health),
        device_(device),
        on_answer_(std::move(on_answer)) {}
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;
  ~Mapper();

  /// Any message of Topic::Window. Doesn't block. A Share is answered.
  void request(Message message);

 private:
  void serve();
  void carry_out(const Message& message, const WindowMessage& body);

  Mesh& mesh_;
  const Links& links_;
  Executor& executor_;
  Health& health_;
  int device_;
  OnAnswer on_answer_;
  std::map<std::pair<int, uint32_t>, std::shared_ptr<void>> mappings_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> requests_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace rf
