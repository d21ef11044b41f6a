// `ringfence doctor`: checks that this machine can run Ringfence, and at the speed that it should.
#pragma once

#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "finding.hpp"
#include "platform/gpu.hpp"
#include "topology/system_files.hpp"
#include "transport/network/support.hpp"

namespace rf::cli {

struct DoctorOptions {
  bool json = false;
  bool strict = false;  ///< a warning fails too
};

/// Returns whether the machine passed.
bool run_doctor(const DoctorOptions& options, std::ostream& out);

/// What the GPU runtime says, as plain data, so that tests can make up any machine.
struct Runtime {
  struct Gpu {
    gpu::DeviceInfo info;
    bool coherent_memory = true;
    std::vector<gpu::PeerLink> peers;  ///< to each GPU
  };
  std::string name;  ///< as gpu::runtime_name()
  std::string version;
  std::string driver_version;
  std::string targets;
  std::string why_no_device;
  std::vector<Gpu> gpus;
};

/// A GPU on the PCI bus, whether or not a driver or the runtime knows it.
struct Card {
  std::string pci_address;
  bool amd = false;  ///< else NVIDIA
};
std::vector<Card> find_cards(const SystemFiles& system);

struct Report {
  Runtime runtime;
  std::vector<Finding> findings;
  bool passed = false;
};
void write_json(const Report& report, std::ostream& out);
const char* name(Status status);

/// The value of an environment variable, or "".
std::string environment(const char* variable);

// The checks, in the order in which they run.

/// Returns the settings that are valid.
Settings check_settings(const Findings& findings);
void check_drivers(const SystemFiles& system, std::span<const Card> cards, const Runtime& runtime,
                   const Findings& findings);
void check_runtime(const Runtime& runtime, std::span<const Card> cards, rfBackend_t backend,
                   const Findings& findings);
void check_kernel(const SystemFiles& system, std::span<const Card> cards, const Findings& findings);
void check_network(const SystemFiles& system, const Runtime& runtime, const Settings& settings,
                   const Findings& findings);
void check_gpu_transfers(const Runtime& runtime, const Settings& settings,
                         const Findings& findings);
void check_host_transfers(const Findings& findings);

/// check_network, given what UCX says. `version` is empty in a build without it.
void check_transports(const SystemFiles& system, const std::string& version,
                      std::span<const UcxTransport> transports, const Findings& findings);
void check_carriers(const SystemFiles& system, const Runtime& runtime, const Settings& settings,
                    std::span<const UcxTransport> transports, const Findings& findings);

/// The finding for a transfer that gave the right data. `if_slow` is its status if it was slow.
Finding judge_speed(const char* check, const std::string& what, Bandwidth bandwidth, Status if_slow,
                    const std::string& remedy);

}  // namespace rf::cli
