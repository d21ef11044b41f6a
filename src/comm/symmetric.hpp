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

#include "bootstrap/task_thread.hpp"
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
  /// At the rank's end. Afterwards no put starts, from this rank or to it.
  void close() noexcept;

  /// Throws rfInvalidHandle unless it is a user's window.
  Kind kind_of(WindowHandle handle) const;
  /// Puts it in the window's row. The first time, this waits until the peer has registered.
  Part reach(WindowHandle handle, int peer);
  /// The network's name for a buffer that lies in one of this rank's parts, or 0.
  uint64_t locate(const CheckedSpan& buffer);

 private:
  /// A message starts with this and the window's number.
  enum class Says : uint32_t { Ask, Offer, Refusal, Withdrawn, Revoked };
  static constexpr uint32_t kEveryWindow = kWindowNumbers;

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
    std::set<int> published;  ///< whose parts are in its row; guarded by `publishing_`
  };
  using RecordPtr = std::shared_ptr<Record>;
  using Lock = std::unique_lock<std::mutex>;

  static Writer start_message(Says says, uint32_t number) {
    return std::move(Writer().put(says).put(number));
  }
  static uint32_t row_of(WindowHandle handle) { return handle % ringfence::detail::kHandleSlots; }

  void open(Record& record);
  [[nodiscard]] RecordPtr find(WindowHandle handle) const;
  void reach(Record& record, std::span<const int> peers);
  Reached take_answer(const Record& record, int peer, const Message& answer) const;
  void agree(const Record& record, uint64_t step, const std::optional<Error>& failure,
             const std::string& terms) const;
  void drop(const RecordPtr& record, bool agreed);
  void tell_of_withdrawal(int peer, uint32_t number);
  void await_revocations(uint32_t number, const std::set<int>& peers);
  /// Takes one rank's part out of the window's row, or all.
  void revoke(Record& record, std::optional<int> only = {});
  [[nodiscard]] Deadline deadline() const;

  // With the lock held.
  void hear(Message message);
  void answer(int peer, uint32_t number);
  void hear_withdrawal(int peer, uint32_t number);
  [[nodiscard]] std::vector<RecordPtr> users_windows(uint32_t number) const;

  Setup setup_;
  std::mutex reaching_;    ///< before `mutex_`, and held while the runtime maps memory
  std::mutex publishing_;  ///< between the two, and held while a row is written

  mutable std::mutex mutex_;
  std::condition_variable answered_;
  uint32_t added_ = 0;
  std::map<uint32_t, RecordPtr> records_;  ///< by number
  std::multimap<uint32_t, int> early_asks_;
  std::map<uint32_t, RecordPtr> rows_;             ///< until its parts are revoked
  std::set<std::pair<int, uint32_t>> unanswered_;  ///< withdrawals, by peer and number
  std::set<int> gone_;                             ///< closed, lost or silent, so not waited for
  bool closed_ = false;
  std::vector<RecordPtr> kept_;  ///< removed, while a failed call may still use them
  TaskThread revoker_;           // last, since it uses the rest
};

}  // namespace rf
