#include "support/comm.hpp"

#include <array>
#include <exception>
#include <stdexcept>
#include <utility>

#include "base/text.hpp"
#include "support/worker.hpp"

namespace rf::test {
namespace {

std::vector<rfComm_t> create(Team team, const rfConfig_t& config) {
  std::vector<rfComm_t> handles(team.size());
  const Rank& first = team[0];
  if (first.setup.launch == Launch::Group) {
    std::vector<int> devices;
    for (const Rank& rank : team) devices.push_back(rank.device);
    require(rfCommInitAllConfig(handles.data(), first.size, devices.data(), &config),
            "rfCommInitAllConfig");
  } else {
    const rfConfig_t own = config_of(first, config);
    require(rfCommInitRankConfig(handles.data(), first.size, shared_id(team), first.id, &own),
            "rfCommInitRankConfig");
  }
  return handles;
}

}  // namespace

std::string result_name(rfResult_t result) {
  constexpr std::array kNames{
      "rfSuccess",      "rfDeviceError", "rfSystemError",   "rfInternalError", "rfInvalidArgument",
      "rfInvalidUsage", "rfRemoteError", "rfInProgress",    "rfTimeout",       "rfInvalidBuffer",
      "rfMismatch",     "rfAborted",     "rfInvalidHandle", "rfUnsupported"};
  const auto index = static_cast<size_t>(result);
  return index < kNames.size() ? kNames.at(index) : text("result {}", index);
}

void require(rfResult_t result, std::string_view what, rfComm_t comm) {
  if (result == rfSuccess) return;
  throw std::runtime_error(text("{} gave {}: {}", what, result_name(result), rfGetLastError(comm)));
}

rfConfig_t config_for(rfAlgorithm_t algorithm, bool reproducible) {
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.algorithm = algorithm;
  config.reproducible = reproducible ? 1 : 0;
  return config;
}

rfConfig_t config_of(const Rank& rank, rfConfig_t config) {
  config.backend = rank.on_gpu() ? rfBackendGpu : rfBackendHost;
  return config;
}

rfUniqueId shared_id(Team team, int server) {
  rfUniqueId id{};
  if (team.size() > 1 || team[0].id == server) require(rfGetUniqueId(&id), "rfGetUniqueId");
  return team.size() > 1 ? id : team[0].share(id, server);
}

rfCommInfo_t info_of(rfComm_t comm) {
  rfCommInfo_t info{};
  info.size = sizeof info;
  require(rfCommGetInfo(comm, &info), "rfCommGetInfo");
  return info;
}

rfResult_t async_error(rfComm_t comm) {
  rfResult_t error = rfSuccess;
  const rfResult_t asked = rfCommGetAsyncError(comm, &error);
  return asked == rfSuccess ? error : asked;
}

Comm::Comm(Team team, const rfConfig_t& config) : Comm(team, create(team, config)) {
  in_rank_order_ =
      team[0].setup.one_node() && (config.algorithm == rfAlgoDirect || config.reproducible == 1);
}

Comm::Comm(Rank& rank, const rfConfig_t& config) : Comm(Team(&rank, 1), config) {}

Comm::Comm(Team team, std::span<const rfComm_t> handles) {
  for (size_t i = 0; i < team.size(); ++i) {
    Member& member = members_.emplace_back(Member{&team[i], handles[i]});
    require(rfCommUserRank(member.handle, &member.id), "rfCommUserRank");
    require(rfCommCount(member.handle, &member.size), "rfCommCount");
  }
}

Comm::Comm(Rank& rank, rfComm_t handle) : Comm(Team(&rank, 1), std::span(&handle, 1)) {}

Comm::~Comm() {
  const bool failing = std::uncaught_exceptions() > 0 || board().failed;
  for (const Member& member : members_) {
    if (member.handle == nullptr) continue;
    const bool abort = failing || async_error(member.handle) != rfSuccess;
    const rfResult_t result = abort ? rfCommAbort(member.handle) : rfCommDestroy(member.handle);
    if (result == rfSuccess) continue;
    report_failure(abort ? "rfCommAbort failed: " : "rfCommDestroy failed: ",
                   rfGetLastError(nullptr));
  }
}

rfComm_t Comm::release() { return std::exchange(members_.front().handle, nullptr); }

}  // namespace rf::test
