// A build without UCX serves one node.
#include "transport/network/network.hpp"

namespace rf {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the header is shared with the real one
Network::Pointer Network::open(Mesh& /*mesh*/, NetworkOptions /*options*/,
                               const Deadline& /*deadline*/) {
  fail(rfUnsupported,
       "the ranks are on several nodes, but this build of Ringfence has no UCX; install UCX "
       "(libucx-dev) and build it again");
}

std::string ucx_version() { return {}; }
std::vector<UcxTransport> ucx_transports() { return {}; }

}  // namespace rf
