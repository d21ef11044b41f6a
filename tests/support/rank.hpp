// One rank of a test: its device, streams and memory, and its way to agree with the others.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

#include "support/board.hpp"
#include "support/options.hpp"

namespace rf::test {

enum class Memory : uint8_t {
  Plain,       ///< hipMalloc or mmap
  Library,     ///< rfMemAlloc
  Registered,  ///< plain, and given to rfCommRegister
  ByRank,      ///< in a Call: each rank picks one of those for each buffer
};

/// Of each kind of memory. Tests cut their buffers from these arenas, which last as long as the
/// process, because allocating and freeing wait for the whole GPU.
inline constexpr size_t kArenaBytes = size_t{24} << 20;
inline constexpr int kStreams = 3;

class Rank {
 public:
  Rank(const Setup& job_setup, int rank);

  Setup setup;
  int id;
  int size;
  int device;            ///< RF_DEVICE_HOST for a CPU rank
  uint64_t digests = 0;  ///< results that it has compared with the other ranks'

  [[nodiscard]] bool on_gpu() const { return device != RF_DEVICE_HOST; }
  /// Null for a CPU rank.
  [[nodiscard]] void* stream(int which = 0) const;
  /// Waits for all its streams.
  void synchronize() const;

  [[nodiscard]] std::byte* arena(Memory memory = Memory::Plain) const;
  /// Where the CPU prepares and inspects an arena. On a GPU the three share one.
  [[nodiscard]] std::byte* image(Memory memory) const;
  /// Between the rank's memory and the CPU's; complete after `synchronize`.
  void start_copy(void* to, const void* from, size_t bytes) const;
  void copy(void* to, const void* from, size_t bytes) const;

  /// Waits for the other ranks, but for those that have returned, left or died.
  void meet() const;
  /// The value that rank `from` gives.
  template <class T>
  [[nodiscard]] T share(T value, int from = 0) const {
    static_assert(sizeof value <= sizeof Board::shared);
    if (id == from) std::memcpy(board().shared.data(), &value, sizeof value);
    meet();
    std::memcpy(&value, board().shared.data(), sizeof value);
    meet();
    return value;
  }

 private:
  struct Resources;
  Resources* resources_;
};

/// The ranks that one thread drives: one, or all with Launch::Group.
using Team = std::span<Rank>;

void meet(Team team);

}  // namespace rf::test
