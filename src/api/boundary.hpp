// Where exceptions become result codes, and what the calling thread keeps between calls.
#pragma once

#include <ringfence/ringfence.h>

#include <string>
#include <type_traits>

#include "api/handles.hpp"
#include "comm/group.hpp"

namespace rf {

/// Keeps the exception being handled as this thread's latest error, and returns its code.
rfResult_t keep_current_error(int rank) noexcept;
const std::string& last_error();

/// The calling thread's open group, or null.
Group* open_group();

/// Makes the call: at once, or at the open group's end.
rfResult_t submit(rfComm_t handle, const Request& request);

/// Runs `work`, which waits for the other ranks of `comm`: at once, or until the open group's end.
void run_with_peers(const std::shared_ptr<Communicator>& comm, std::function<void()> work);

/// `body` returns nothing, or a result code.
template <class Body>
rfResult_t guarded(Body body, int rank = -1) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return rfSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return keep_current_error(rank);
  }
}

/// The same for a `body` that takes the communicator, whose rank then starts the error's text.
template <class Body>
rfResult_t with_communicator(rfComm_t handle, Body body) noexcept {
  return guarded([&] {
    const std::shared_ptr<Communicator> comm = find_communicator(handle);
    return guarded([&] { return body(comm); }, comm->health().rank());
  });
}

/// An argument that must not be null.
template <class T>
T& required(T* pointer, const char* argument) {
  if (pointer == nullptr) fail(rfInvalidArgument, "{} is null", argument);
  return *pointer;
}

/// Copies as much of a struct as the caller's version has, and zeroes what only that has.
void copy_sized(void* to, const void* from, size_t from_size, const char* argument);

}  // namespace rf
