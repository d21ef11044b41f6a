// Maps and unmaps the windows that peers share with this rank.
#pragma once

#include <functional>
#include <map>

#include "bootstrap/mesh.hpp"
#include "bootstrap/task_thread.hpp"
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
        device_(device),
        on_answer_(std::move(on_answer)),
        thread_("rf-mapper", [&health](const Error& error) { health.fail(error); }) {}

  /// Any message of Topic::Window. Doesn't block. A Share is answered.
  void request(Message message);

 private:
  void serve(const Message& message, WindowMessage body);
  void carry_out(const Message& message, const WindowMessage& body);

  Mesh& mesh_;
  const Links& links_;
  Executor& executor_;
  int device_;
  OnAnswer on_answer_;
  std::map<std::pair<int, uint32_t>, std::shared_ptr<void>> mappings_;
  TaskThread thread_;  // last, since it uses the rest
};

}  // namespace rf
