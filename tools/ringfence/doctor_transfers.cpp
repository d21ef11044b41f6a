// Real transfers, checked for their data and their speed.
#include <algorithm>

#include "base/error.hpp"
#include "doctor.hpp"
#include "test_ranks.hpp"
#include "topo.hpp"
#include "topology/affinity.hpp"

namespace rf::cli {
namespace {

constexpr size_t kGpuBytes = size_t{32} << 20U;
constexpr size_t kHostBytes = size_t{8} << 20U;
/// No link reaches its nominal rate, while a wrong path or a narrow slot loses far more than this.
constexpr double kSlowBelow = 1.0 / 3;

constexpr const char* kBusyRemedy =
    "Other work may be running, or too few cores be free: run this again on an idle machine.";
constexpr const char* kLinkRemedy =
    "On an idle machine, mend the findings above, and turn off ACS on the PCIe switches.";

/// Runs `checks`, which keep `doing` up to date, and turns a failure into a finding.
void attempt(const Findings& findings, const char* remedy,
             const std::function<void(std::string& doing)>& checks) {
  std::string doing = "Creating a communicator";
  try {
    checks(doing);
  } catch (const Error& error) {
    findings.problem(Status::Error, "communicator", text("{} failed: {}", doing, error.what()),
                     remedy);
  }
}

/// Two ranks in one memory have no link, so a copy is the measure: an all-reduce moves twice as
/// much.
void check_one_memory(int device, std::string& doing, const Findings& findings) {
  const std::string who = device == kHost ? "2 CPU ranks" : text("2 ranks on GPU {}", device);
  TestRanks ranks({device, device}, device == kHost ? kHostBytes : kGpuBytes);
  const double copy = ranks.copy_gbps();
  doing = "Send between " + who;
  // By way of a slot, the data is copied twice.
  findings.add(
      judge_speed("link", doing, {ranks.send_gbps(0, 1), copy / 2}, Status::Note, kBusyRemedy));
  doing = "All-reduce on " + who;
  findings.add(judge_speed("all_reduce", doing, {ranks.all_reduce_gbps(), copy / 2}, Status::Note,
                           kBusyRemedy));
}

NodePlan expected_plan(const Runtime& runtime, const std::vector<int>& devices,
                       const Settings& settings) {
  Machine machine = this_machine();
  std::vector<int> gpu_of;
  for (const int device : devices) {
    const std::string& address = runtime.gpus[device].info.pci_address;
    gpu_of.push_back(machine.find_gpu(address));
    for (const int peer : devices) {
      const std::string& other = runtime.gpus[peer].info.pci_address;
      const bool too_far =
          !settings.maps_across_sockets &&
          crosses_sockets(SystemFiles(), runtime.gpus[device].peers[peer], address, other);
      if (too_far || !settings.peer_mapping)
        machine.set_pairing(address, other, {.peer_access = false});
    }
  }
  return plan_seats(machine, gpu_of);
}

void check_links(TestRanks& ranks, const std::vector<int>& devices, const NodePlan& plan,
                 std::string& doing, const Findings& findings) {
  const double copy = ranks.copy_gbps();
  for (int from = 0; from < ranks.size(); ++from) {
    for (int to = 0; to < ranks.size(); ++to) {
      if (from == to) continue;
      const Link& link = plan.graph.link(plan.vertex_of[from], plan.vertex_of[to]);
      doing = text("GPU {} to GPU {} ({}{})", devices[from], devices[to], words_for(link.path).key,
                   link.through_host ? ", through host memory" : "");
      // Partitions of one GPU may share its address.
      const double expected = link.path <= Path::Partition ? copy / 2 : link.gbps;
      findings.add(judge_speed("link", doing, {ranks.send_gbps(from, to), expected},
                               Status::Warning, kLinkRemedy));
    }
  }
}

void check_linked_gpus(const std::vector<int>& devices, const NodePlan& plan, std::string& doing,
                       const Findings& findings) {
  TestRanks ranks(devices, kGpuBytes);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const std::string warning = ranks.warning(rank);
    if (!warning.empty()) findings.problem(Status::Warning, "communicator", warning, kLinkRemedy);
  }
  check_links(ranks, devices, plan, doing, findings);
  doing = text("All-reduce on {} GPUs", ranks.size());
  const double expected = plan.links.link_gbps * static_cast<double>(plan.links.rings.size());
  findings.add(judge_speed("all_reduce", doing, {ranks.all_reduce_gbps(), expected},
                           Status::Warning, kLinkRemedy));
}

}  // namespace

Finding judge_speed(const char* check, const std::string& what, Bandwidth bandwidth, Status if_slow,
                    const std::string& remedy) {
  const bool slow = bandwidth.measured_gbps < kSlowBelow * bandwidth.expected_gbps;
  return {slow ? if_slow : Status::Ok, check,
          text("{}: right, {} {:.1f} GB/s, against {:.1f} expected", what,
               slow ? "but slow at" : "at", bandwidth.measured_gbps, bandwidth.expected_gbps),
          slow ? remedy : "", bandwidth};
}

void check_gpu_transfers(const Runtime& runtime, const Settings& settings,
                         const Findings& findings) {
  std::vector<int> devices;
  for (int device = 0; device < std::ssize(runtime.gpus); ++device) {
    if (runtime.gpus[device].info.has_code) devices.push_back(device);
  }
  if (devices.empty()) return;
  attempt(findings,
          "Try RINGFENCE_P2P=0, which avoids peer-to-peer. Report a bug with the output of "
          "`ringfence doctor --json`.",
          [&](std::string& doing) {
            if (devices.size() == 1) return check_one_memory(devices.front(), doing, findings);
            check_linked_gpus(devices, expected_plan(runtime, devices, settings), doing, findings);
          });
}

void check_host_transfers(const Findings& findings) {
  attempt(findings,
          "Unless the message names a remedy, report a bug with the output of "
          "`ringfence doctor --json`.",
          [&](std::string& doing) { check_one_memory(kHost, doing, findings); });
}

}  // namespace rf::cli
