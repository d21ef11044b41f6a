#include "bootstrap/protocol.hpp"

#include <algorithm>
#include <cstring>

#include "base/types.hpp"
#include "bootstrap/mesh.hpp"
#include "bootstrap/process.hpp"

namespace rf {
namespace {

// An id is a mark, a checksum, and an Endpoint without its unused tail.
constexpr std::array kIdMark{'R', 'f'};
constexpr size_t kIdEndpointBytes = offsetof(Endpoint, unused);
constexpr size_t kIdEndpointAt = kIdMark.size() + sizeof(uint32_t);
static_assert(kIdEndpointAt + kIdEndpointBytes == RF_UNIQUE_ID_BYTES);

constexpr size_t kV4Bytes = 4;

std::string version_text(int32_t code) {
  return text("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace

bool Endpoint::add(const Address& address) {
  const bool bundles = address.is_v4() && address.port == addresses.front().port;
  for (Address& entry : addresses) {
    if (entry.port != 0) continue;
    if (!bundles && entry.ip == Address{}.ip) {
      entry = address;
      return true;
    }
    // No address starts with a zero.
    for (size_t at = 0; bundles && at < entry.ip.size(); at += kV4Bytes) {
      if (entry.ip[at] != 0) continue;
      std::ranges::copy(std::span(address.ip).last(kV4Bytes), &entry.ip[at]);
      return true;
    }
  }
  return false;
}

std::vector<Address> Endpoint::all_addresses() const {
  std::vector<Address> all;
  for (const Address& entry : addresses) {
    if (entry.port != 0) all.push_back(entry);
    for (size_t at = 0; entry.port == 0 && at < entry.ip.size(); at += kV4Bytes) {
      if (entry.ip[at] != 0) all.push_back(Address::from_v4(&entry.ip[at], addresses.front().port));
    }
  }
  return all;
}

rfUniqueId write_unique_id(const Endpoint& endpoint) {
  const auto bytes = std::as_bytes(std::span(&endpoint, 1)).first(kIdEndpointBytes);
  const auto checksum = static_cast<uint32_t>(hash_bytes(bytes));
  rfUniqueId id{};
  std::ranges::copy(kIdMark, id.internal);
  std::memcpy(&id.internal[kIdMark.size()], &checksum, sizeof checksum);
  std::memcpy(&id.internal[kIdEndpointAt], bytes.data(), bytes.size());
  return id;
}

Endpoint read_unique_id(const rfUniqueId& id) {
  Endpoint endpoint;
  std::memcpy(static_cast<void*>(&endpoint), &id.internal[kIdEndpointAt], kIdEndpointBytes);
  if (!std::ranges::equal(write_unique_id(endpoint).internal, id.internal)) {
    fail(rfInvalidArgument,
         "the unique id is damaged or didn't come from rfGetUniqueId; pass all {} bytes of it to "
         "every rank",
         RF_UNIQUE_ID_BYTES);
  }
  return endpoint;
}

size_t max_member_bytes() {
  return sizeof(Endpoint) + sizeof(uint64_t) + 2 * sizeof(uint32_t) + kMaxPeerInfoBytes +
         kMaxReasonBytes;
}

void write_member(Writer& writer, const Member& member) {
  writer.put(member.endpoint).put(member.process).put_list(member.info);
  writer.put_list(member.interface_trouble.substr(0, kMaxReasonBytes));
}

Member read_member(Reader& reader) {
  Member member{reader.get<Endpoint>(), reader.get<uint64_t>(), reader.get_list<Bytes>(),
                reader.get_list<std::string>().substr(0, kMaxReasonBytes)};
  if (member.info.size() > kMaxPeerInfoBytes) {
    fail(rfRemoteError, "a peer's info has {} bytes; the limit is {}", member.info.size(),
         kMaxPeerInfoBytes);
  }
  return member;
}

std::vector<Member> read_roster(std::span<const std::byte> bytes, int ranks) {
  Reader reader(bytes);
  std::vector<Member> roster;
  while (std::ssize(roster) < ranks) roster.push_back(read_member(reader));
  if (!reader.done()) fail(rfRemoteError, "the rendezvous listed more than {} ranks", ranks);
  return roster;
}

void write_error(Writer& writer, const Error& error) {
  writer.put<int32_t>(error.code()).put_list(std::string(error.what()).substr(0, kMaxReasonBytes));
}

Error read_error(Reader& reader) {
  const auto code = reader.get<int32_t>();
  const std::string reason = reader.get_list<std::string>().substr(0, kMaxReasonBytes);
  // Any other code would say that this rank is at fault, or that nothing is.
  const bool shared = code == rfTimeout || code == rfMismatch;
  return {shared ? static_cast<rfResult_t>(code) : rfRemoteError, reason};
}

void check_claim(const Claim& claim) {
  if (claim.ranks < 1 || claim.ranks > kMaxRanks) {
    fail(rfInvalidArgument, "nranks is {}; use 1 to {}", claim.ranks, kMaxRanks);
  }
  if (claim.rank < 0 || claim.rank >= claim.ranks) {
    fail(rfInvalidArgument, "rank is {}; use 0 to {}", claim.rank, claim.ranks - 1);
  }
}

void check_agreement(const Claim& first, const Claim& second) {
  const Claim& low = first.rank <= second.rank ? first : second;
  const Claim& high = first.rank <= second.rank ? second : first;
  if (low.version != high.version) {
    fail(rfMismatch, "rank {} runs Ringfence {}, but rank {} runs {}; use one version everywhere",
         low.rank, version_text(low.version), high.rank, version_text(high.version));
  }
  if (low.ranks != high.ranks) {
    fail(rfMismatch, "rank {} was given {} ranks, but rank {} was given {}; pass the same nranks",
         low.rank, low.ranks, high.rank, high.ranks);
  }
}

void check_reachable(std::span<const Member> roster, int self) {
  const auto with_first = [&](const Member& member) {
    return member.endpoint.host == roster.front().endpoint.host;
  };
  if (std::ranges::all_of(roster, with_first)) return;
  const auto cut_off = [](const Member& member) {
    return member.endpoint.addresses.front().port == 0 && !member.interface_trouble.empty();
  };
  if (self >= 0 && cut_off(roster[self])) fail(rfSystemError, "{}", roster[self].interface_trouble);
  if (const auto found = std::ranges::find_if(roster, cut_off); found != roster.end()) {
    fail(rfRemoteError, "rank {} failed: {}", found - roster.begin(), found->interface_trouble);
  }
}

}  // namespace rf
