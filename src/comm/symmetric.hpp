// Symmetric windows: each rank registers a part, and any rank may write to any part. A window is
// known by its number, which counts a communicator's registrations.
//
// A rank asks a peer for its part when it first needs it, and the peer's control thread answers. So
// registering waits for nobody, and `join` adds what makes it collective.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "comm/device_tables.hpp"
#include "comm/window_part.hpp"
#include "comm/windows.hpp"

namespace rf {

/// A handle holds the window's row, its number, and a serial number that is unique in the process.
using WindowHandle = uintptr_t;
inline constexpr uint32_t kWindowNumbers = 1 << 23;
inline uint32_t window_number(WindowHandle handle) {
  return handle / ringfence::detail::kHandleSlots % kWindowNumbers;
}

/// Any thread may call any method. The rank's device is current.
class SymmetricWindows {
 public:
  using Part = ringfence::detail::Part;

  enum class Kind : uint8_t {
    Collective,
    NoWait,
    Experts,  ///< collective too, and the library's own
  };
  /// All that it refers to outlives the windows.
  struct Setup {
    Mesh& mesh;
    Links& links;
    Health& health;
    const Tracker& tracker;
    Windows& windows;
    DeviceTables& tables;
    int device;
    bool maps_gpus;  ///< see map_part
    double timeout_seconds;
  };

  explicit SymmetricWindows(const Setup& setup);
  SymmetricWindows(const SymmetricWindows&) = delete;
  SymmetricWindows& operator=(const SymmetricWindows&) = delete;
  ~SymmetricWindows();

  /// Takes the next number. If `find_buffer` throws or its buffer is refused, `join` tells all
  /// ranks; a NoWait window throws it here. It keeps one of the library's allocations alive.
  WindowHandle add(Kind kind, const std::function<std::span<std::byte>()>& find_buffer);
  /// Collective: reaches every part. If a rank cannot, or their sizes or `terms` differ, all of
  /// them remove the window and throw, and the communicator stays usable.
  void join(WindowHandle handle, const std::string& terms);
  /// Collective, unless it is NoWait or the communicator has failed.
  void remove(WindowHandle handle);

  /// Throws rfInvalidHandle unless it is a window, and of the library's own if and only if `own`.
  Kind kind_of(WindowHandle handle, bool own) const;
  /// Puts it in the window's row. The first time, this waits until the peer has registered.
  Part reach(WindowHandle handle, int peer);
  /// The network's name for a buffer that lies in one of this rank's parts, or 0.
  uint64_t locate(const CheckedSpan& buffer);

 private:
  struct Reached {
    Part part;
    MappedPart mapped;
  };
  struct Record {
    WindowHandle handle = 0;
    Kind kind = Kind::Collective;
    std::optional<OwnPart> own;
    std::optional<Error> refusal;  ///< why the window is of no use for puts
    uintptr_t registration = 0;
    std::optional<Windows::Name> name;
    bool used = false;  ///< by a call of this rank

    std::map<int, Message> answers;
    std::map<int, Reached> reached;
    std::set<int> askers;
    std::set<int> withdrawn;
  };
  using RecordPtr = std::shared_ptr<Record>;
  using Lock = std::unique_lock<std::mutex>;

  void open(Record& record);
  [[nodiscard]] RecordPtr find(WindowHandle handle) const;
  void reach(Record& record, std::span<const int> peers);
  Reached take_answer(const Record& record, int peer, const Message& answer) const;
  void agree(const Record& record, uint64_t step, const std::optional<Error>& failure,
             const std::string& terms) const;
  void drop(const RecordPtr& record);
  [[nodiscard]] Deadline deadline() const;

  // With the lock held.
  void hear(Message message);
  void answer(int peer, uint32_t number);

  Setup setup_;
  std::mutex reaching_;  ///< before `mutex_`, and held while the runtime maps memory

  mutable std::mutex mutex_;
  std::condition_variable answered_;
  uint32_t added_ = 0;
  std::map<uint32_t, RecordPtr> records_;  ///< by number
  std::multimap<uint32_t, int> early_asks_;
  std::set<uint32_t> taken_rows_;
  std::vector<RecordPtr> kept_;  ///< removed, while a failed call may still use them
};

}  // namespace rf
