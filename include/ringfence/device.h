// Checked communication inside HIP and CUDA kernels. C++17, and nothing to link but the library,
// whose rfCommGetDevComm gives the handle. docs/windows.md is the manual.
//
// A misuse does nothing, and fails the communicator. From then on every signal, wait and barrier
// returns false at once, so a kernel always gets to its end.
#ifndef RINGFENCE_DEVICE_H
#define RINGFENCE_DEVICE_H

#include <ringfence/device/handle.h>

#if defined(__CUDACC__) || defined(__HIP__)

#include <ringfence/device/copy.h>
#include <ringfence/device/protocol.h>

namespace ringfence {

class Comm;

/// Elements in one rank's part of a window. It must not outlive its Comm. Any thread may use it.
template <class T>
class Span {
 public:
  [[nodiscard]] RF_DEVICE_INLINE size_t size() const { return size_; }
  /// Whether it is on this node. Elsewhere only Comm::put reaches it.
  [[nodiscard]] RF_DEVICE_INLINE bool mapped() const { return part_.base != nullptr; }
  /// For accesses that the caller checks. Null unless it is mapped.
  [[nodiscard]] RF_DEVICE_INLINE T* data() const { return mapped() ? first() : nullptr; }

  /// A refused load gives T{}.
  [[nodiscard]] RF_DEVICE_INLINE T load(size_t index) const {
    if (!can_touch(index, 1)) return T{};
    return first()[index];
  }
  RF_DEVICE_INLINE void store(size_t index, const T& value) const {
    if (can_touch(index, 1)) first()[index] = value;
  }

  /// A refused one is empty.
  [[nodiscard]] RF_DEVICE_INLINE Span subspan(size_t index, size_t count) const {
    Span part = *this;
    const bool fits = holds(index, count);
    part.offset_ += fits ? index * sizeof(T) : 0;
    part.size_ = fits ? count : 0;
    return part;
  }

 private:
  friend class Comm;

  RF_DEVICE_INLINE Span(const rfDevComm& comm, int peer, const detail::Part& part)
      : comm_(&comm), part_(part), size_(part.bytes / sizeof(T)), peer_(peer) {}

  [[nodiscard]] RF_DEVICE_INLINE T* first() const {
    return reinterpret_cast<T*>(part_.base + offset_);
  }
  [[nodiscard]] RF_DEVICE_INLINE bool holds(size_t index, size_t count) const {
    if (index <= size_ && count <= size_ - index) return true;
    detail::violate(*comm_, detail::Misuse::OutOfRange, peer_, part_.window,
                    offset_ + index * sizeof(T), count * sizeof(T), offset_ + size_ * sizeof(T));
    return false;
  }
  [[nodiscard]] RF_DEVICE_INLINE bool can_touch(size_t index, size_t count) const {
    if (!holds(index, count)) return false;
    if (mapped()) return true;
    detail::violate(*comm_, detail::Misuse::NotMapped, peer_, part_.window,
                    offset_ + index * sizeof(T));
    return false;
  }

  const rfDevComm* comm_;
  detail::Part part_;
  size_t offset_ = 0;  ///< in bytes
  size_t size_;
  int peer_;
};

/// All threads of a block make each put, signal, wait and barrier together, with equal arguments.
/// All get the same answer: whether it was done.
class Comm {
 public:
  RF_DEVICE_INLINE explicit Comm(const rfDevComm_t& handle) : comm_(handle) {
    if (comm_.version != RF_DEVICE_VERSION) comm_.ranks = 0;  // which refuses every peer
  }
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;

  [[nodiscard]] RF_DEVICE_INLINE int rank() const { return comm_.rank; }
  [[nodiscard]] RF_DEVICE_INLINE int ranks() const { return comm_.ranks; }

  /// All of the peer's part, which may be this rank's own. Any thread may ask.
  template <class T>
  [[nodiscard]] RF_DEVICE_INLINE Span<T> span(rfWindow_t window, int peer) const {
    const auto handle = reinterpret_cast<uintptr_t>(window);
    const size_t slot = handle % detail::kHandleSlots;
    detail::Part part{};
    if (is_rank(peer)) {
      if (slot < detail::kWindows) part = comm_.parts[slot * comm_.ranks + peer];
      const bool known = part.window == handle && handle != 0;
      if (!known || reinterpret_cast<uintptr_t>(part.base) % alignof(T) != 0) {
        detail::violate(comm_, known ? detail::Misuse::Misaligned : detail::Misuse::NoWindow, peer,
                        handle, 0, alignof(T));
        part = {};
      }
    }
    return {comm_, peer, part};
  }

  /// Copies all of `from`, which lies in a window of this rank, to the start of `to`. The source
  /// may change once the block's next signal to that peer, or its next barrier, has returned.
  template <class T>
  RF_DEVICE_INLINE bool put(const Span<T>& to, const Span<T>& from) const {
    if (from.peer_ != rank()) {
      detail::violate(comm_, detail::Misuse::BadSource, from.peer_, from.part_.window);
      return false;
    }
    if (to.mapped() || from.size() == 0) return put(to, from.first(), from.size());
    if (!to.holds(0, from.size())) return false;
    join();
    if (thread() == 0 && detail::may_go_on(comm_)) {
      detail::fence_system();  // pairs with the proxy's pop
      detail::request_put(comm_, to.peer_, from.part_.locator + from.offset_,
                          to.part_.locator + to.offset_, from.size() * sizeof(T), to.part_.route);
    }
    return true;
  }

  /// The same from any memory, which isn't checked, to a span that is mapped.
  template <class T>
  RF_DEVICE_INLINE bool put(const Span<T>& to, const T* from, size_t count) const {
    if (count == 0) return true;
    if (!to.can_touch(0, count)) return false;
    __syncthreads();  // another thread may have written what this one copies
    detail::copy(to.first(), from, count * sizeof(T), thread(), threads());
    return true;
  }

  /// Counts one signal at the peer, behind the block's earlier puts and stores to it.
  RF_DEVICE_INLINE bool signal(int peer, int index = 0) const {
    if (!is_rank(peer) || !is_index(index, RF_SIGNALS)) return false;
    join();
    return all(thread() != 0 || detail::signal_and_flush(comm_, peer, index));
  }

  /// Waits for `count` more of the peer's signals, and takes them. What they follow is then here.
  RF_DEVICE_INLINE bool wait(int peer, int index = 0, uint32_t count = 1) const {
    if (!is_rank(peer) || !is_index(index, RF_SIGNALS)) return false;
    if (count > detail::kMostAwaited) {
      detail::violate(comm_, detail::Misuse::BadCount, peer, 0, count);
      return false;
    }
    return all(thread() != 0 || detail::take_signals(comm_, peer, index, count));
  }

  /// Meets the block of each other rank that uses this index, and orders as a signal and a wait do.
  /// One block of a rank at a time may use an index: its blockIdx.x, usually.
  RF_DEVICE_INLINE bool barrier(int index) const {
    if (!is_rank(rank()) || !is_index(index, RF_DEVICE_BARRIERS)) return false;
    const uint32_t counter = detail::kFirstBarrier + index;
    const uint32_t value = barriers(index) + 1;
    join();
    const bool met = thread() >= static_cast<uint32_t>(ranks()) || meet(counter, value);
    if (thread() == 0) detail::tally_of(comm_, rank(), counter).sent = value;
    return all(met);
  }

  /// How many barriers that index has had. Its parity tells two buffers apart, in a graph too.
  [[nodiscard]] RF_DEVICE_INLINE uint32_t barriers(int index) const {
    if (!is_rank(rank()) || !is_index(index, RF_DEVICE_BARRIERS)) return 0;
    return detail::tally_of(comm_, rank(), detail::kFirstBarrier + index).sent;
  }

 private:
  RF_DEVICE_INLINE static uint32_t thread() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  RF_DEVICE_INLINE static uint32_t threads() { return blockDim.x * blockDim.y * blockDim.z; }
  RF_DEVICE_INLINE static bool all(bool mine) { return __syncthreads_and(mine ? 1 : 0) != 0; }
  /// Afterwards one thread's system fence releases the whole block's stores.
  RF_DEVICE_INLINE static void join() {
    detail::fence_block();
    __syncthreads();
  }

  [[nodiscard]] RF_DEVICE_INLINE bool is_rank(int peer) const {
    if (peer >= 0 && peer < ranks()) return true;
    detail::violate(comm_, detail::Misuse::BadPeer, peer);
    return false;
  }
  [[nodiscard]] RF_DEVICE_INLINE bool is_index(int index, int limit) const {
    if (index >= 0 && index < limit) return true;
    detail::violate(comm_, detail::Misuse::BadIndex, rank(), 0, index, 0, limit);
    return false;
  }

  /// A thread's share of a barrier's peers. It signals them all before it waits for any.
  [[nodiscard]] RF_DEVICE_INLINE bool meet(uint32_t counter, uint32_t value) const {
    const auto first = static_cast<int>(thread());
    const auto step = static_cast<int>(threads());
    // Neither load is waited for before the fence.
    const detail::Link nearest = comm_.links[first];
    const uint32_t failed = detail::load_relaxed(comm_.failed);
    detail::fence_system();  // pairs with the peers' polls
    if (!detail::may_go_on(comm_, failed)) return false;
    for (int peer = first; peer < ranks(); peer += step) {
      if (peer == rank()) continue;
      detail::set_counter(comm_, peer == first ? nearest : comm_.links[peer], peer, counter, value);
    }
    for (int peer = first; peer < ranks(); peer += step) {
      if (peer == rank()) continue;
      const detail::Link link = peer == first ? nearest : comm_.links[peer];
      const detail::Counter& seen = link.in[counter];
      if (!detail::await_counter(comm_, peer, counter, &seen.arrived, value)) return false;
      if (link.out == nullptr && !detail::await_counter(comm_, peer, counter, &seen.flushed, value))
        return false;
    }
    return true;
  }

  rfDevComm comm_;
};

}  // namespace ringfence

#endif
#endif
