#include "comm/suspension.hpp"

#include <algorithm>

#include "comm/engine.hpp"
#include "comm/meetings.hpp"

namespace rf {
namespace {

std::vector<Bytes> tell_all(const Communicator& comm, const Bytes& mine = {}) {
  Mesh& mesh = comm.engine().mesh();
  const Deadline deadline(comm.settings().timeout_seconds, [&] {
    if (comm.state() != rfSuccess) throw comm.health().cause();
  });
  return mesh.all_gather(all_ranks(mesh), mine, deadline, kSuspension);
}

template <class Body>
void or_fail(Communicator& comm, Body body) {
  try {
    const gpu::DeviceScope scope(comm.device());
    body();
  } catch (...) {
    comm.health().fail_meeting(current_error());
    throw comm.health().cause();
  }
}

}  // namespace

void suspend(Communicator& comm) {
  comm.check();
  if (comm.set_suspended(true)) fail(rfInvalidUsage, "the communicator is suspended already");
  Engine& engine = comm.engine();
  or_fail(comm, [&] {
    comm.await_calls();
    const Bytes needed{std::byte{1}};
    const std::vector<Bytes> answers =
        tell_all(comm, engine.executor().graphs_have_connections() ? needed : Bytes());
    comm.check();
    engine.executor().close();
    if (std::ranges::count(answers, needed) != 0) return;
    engine.links().unmap_peers();
    tell_all(comm);
    engine.links().free_inboxes();
  });
}

void resume(Communicator& comm) {
  comm.check();
  if (!comm.suspended()) fail(rfInvalidUsage, "the communicator isn't suspended");
  Engine& engine = comm.engine();
  std::optional<Error> refusal;
  or_fail(comm, [&] {
    Bytes offer;
    try {
      offer = engine.links().restore_inboxes();
    } catch (...) {
      refusal = current_error();
    }
    std::vector<Bytes> offers = tell_all(
        comm,
        Writer().put_list(std::string(refusal ? refusal->what() : "")).put_list(offer).take());
    for (size_t rank = 0; rank < offers.size(); ++rank) {
      Reader reader(offers[rank]);
      const auto reason = reader.get_list<std::string>();
      if (!refusal && !reason.empty()) {
        refusal.emplace(rfRemoteError, text("rank {} cannot resume: {}", rank, reason));
      }
      offers[rank] = reader.get_list<Bytes>();
    }
    if (refusal) return engine.links().free_inboxes();
    engine.links().remap_peers(offers);
    tell_all(comm);  // or a rank that destroys at once would free what a peer is about to map
    comm.check();
    engine.tables().refresh_links();
    engine.executor().reopen();
  });
  if (refusal) throw Error(*refusal);
  comm.set_suspended(false);
}

}  // namespace rf
