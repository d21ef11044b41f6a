// A build without UCX serves one node.
#include "transport/network.hpp"
#include "transport/network_support.hpp"

namespace rf {

class Network::Proxy {};

// NOLINTBEGIN(readability-convert-member-functions-to-static,performance-unnecessary-value-param):
// the header is shared with the real one.
Network::Network(Mesh& /*mesh*/, Options /*options*/) {
  fail(rfUnsupported,
       "the ranks are on several nodes, but this build of Ringfence has no UCX; install UCX "
       "(libucx-dev) and build it again");
}

// No Network is ever made, so nothing reaches these.
Network::~Network() = default;
void Network::open(int /*peer*/, std::byte* /*in*/, std::byte* /*out*/, bool /*pairs_only*/) {}
void Network::await(std::span<const int> /*peers*/, const Deadline& /*deadline*/) {}
void Network::flush(const Deadline& /*deadline*/) {}
void Network::rouse() {}
bool Network::progress(Taker* /*taker*/) { return false; }
void Network::send_now() {}
void Network::leave() {}
bool Network::borrows() const { return false; }
void Network::lend(int /*peer*/, uint32_t /*queue*/, uint32_t /*message*/,
                   const std::byte* /*data*/) {}
bool Network::has_loans() const { return false; }
void Network::recall() {}
void Network::hand_over() {}
// NOLINTEND(readability-convert-member-functions-to-static,performance-unnecessary-value-param)

std::string ucx_version() { return {}; }
std::vector<UcxTransport> ucx_transports() { return {}; }

}  // namespace rf
