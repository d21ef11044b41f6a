// What travels during the bootstrap, and its parsers. All ranks have one byte order.
#pragma once

#include <ringfence/ringfence.h>

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/wire.hpp"
#include "bootstrap/interfaces.hpp"

namespace rf {

/// All that a unique id has room for. See Endpoint::addresses.
inline constexpr size_t kMaxAddresses = 5;
inline constexpr size_t kMaxReasonBytes = 2048;
/// How many ranks one sends the roster, or the result of an all-gather, to.
inline constexpr size_t kFanOut = 8;

using Token = std::array<uint64_t, 2>;

/// All that it takes to reach a Listener and be let in.
struct Endpoint {
  Token token{};
  uint64_t host = 0;
  uint64_t name = 0;  ///< of its Unix socket; random
  /// One without a port holds up to four IPv4 addresses instead, which have the first one's port.
  std::array<Address, kMaxAddresses> addresses{};
  std::array<uint16_t, 3> unused{};

  /// At an address that the user has named. It has no host and no Unix socket, and nothing listens
  /// there until rank 0 arrives.
  [[nodiscard]] bool is_named() const { return host == 0; }
  /// Returns false if there is no room for it.
  bool add(const Address& address);
  [[nodiscard]] std::vector<Address> all_addresses() const;
};

/// The first bytes on every connection. Its form is the same in all versions.
struct Knock {
  static constexpr uint32_t kMagic = 0x636e6652;
  uint32_t magic = kMagic;
  int32_t from = 0;
  Token token{};
};

/// What a frame holds. Values below Hello are Topics.
enum class Kind : uint8_t {
  Hello = 16,  ///< the dialler has chosen this connection
  Goodbye,
  Join,     ///< a Claim, then a Member
  Roster,   ///< Members
  Verdict,  ///< why the meeting failed
  Expired,  ///< the sender's deadline has passed: it asks who is missing
  Leave,    ///< the sender gives up, with its reason
  Gather,   ///< a step of Mesh::all_gather
  Leader,   ///< the Member of rank 0, which hands out the roster
  Excuse,   ///< instead of a Join: a Claim, then why that rank has failed
};

/// Starts a Kind::Gather message. It names one call, whatever else each member has taken part in.
struct GatherKey {
  uint64_t list = 0;   ///< a hash of the members
  uint64_t count = 0;  ///< of earlier calls with that list

  auto operator<=>(const GatherKey&) const = default;
};

/// Where a rank thinks it stands. Its form is the same in all versions.
struct Claim {
  int32_t version = RF_VERSION_CODE;
  int32_t rank = 0;
  int32_t ranks = 0;
};

struct Member {
  Endpoint endpoint;
  uint64_t process = 0;
  Bytes info;
  std::string interface_trouble{};  ///< see interface_trouble()
};

rfUniqueId write_unique_id(const Endpoint& endpoint);
/// Throws rfInvalidArgument unless `id` came from write_unique_id.
Endpoint read_unique_id(const rfUniqueId& id);

/// Whether the rendezvous gives the roster to rank 0 alone, and a Kind::Leader to the others.
inline bool leader_hands_out_roster(int ranks) { return static_cast<size_t>(ranks) > kFanOut; }

size_t max_member_bytes();
void write_member(Writer& writer, const Member& member);
Member read_member(Reader& reader);
std::vector<Member> read_roster(std::span<const std::byte> bytes, int ranks);

void write_error(Writer& writer, const Error& error);
Error read_error(Reader& reader);

/// Throws rfInvalidArgument for a rank or size out of range.
void check_claim(const Claim& claim);
/// Throws rfMismatch, naming both, if the two cannot belong to one communicator.
void check_agreement(const Claim& first, const Claim& second);
/// Throws if the ranks are on several hosts and one has no address: rfSystemError if that is
/// `self`.
void check_reachable(std::span<const Member> roster, int self);

}  // namespace rf
