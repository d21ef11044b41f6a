// Non-blocking stream sockets, Unix and TCP.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>

#include "base/limits.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/process.hpp"

namespace rf {

/// How long a host may answer nothing before it counts as cut off, unless the timeout is short.
inline constexpr std::chrono::seconds kMaxSilence{30};

/// Empty on failure, with errno set.
Descriptor open_socket(int family);

/// An abstract name, which leaves no file behind. Fills `out` and returns its length.
socklen_t unix_address(uint64_t name, sockaddr_storage& out);
bool peer_is_same_user(const Descriptor& socket);

/// Of a TCP socket; all zeros if it has none.
Address own_address(const Descriptor& socket);
/// Sends small messages at once, and probes an idle connection.
void tune_tcp(const Descriptor& socket);
/// How much longer the peer's kernel must answer nothing, at least, to have been silent for
/// `silence`; zero once it has been. That of a stopped process does answer; TCP_USER_TIMEOUT would
/// give up on it once its receive window is full.
std::chrono::milliseconds time_to_silence(const Descriptor& socket,
                                          std::chrono::milliseconds silence);

// Both look at errno.
bool would_block();
bool out_of_descriptors();

}  // namespace rf
