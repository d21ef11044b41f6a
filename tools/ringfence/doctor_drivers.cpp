// Checks that a kernel driver has each GPU, and that this user may open its device files.
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "doctor.hpp"
#include "topology/machine.hpp"

namespace rf::cli {
namespace {

/// The driver that has the card, or "".
std::string driver_of(const SystemFiles& system, const Card& card) {
  constexpr std::string_view kKey = "\nDRIVER=";
  const std::string lines = "\n" + system.read(pci_directory(card.pci_address) + "/uevent");
  const size_t at = lines.find(kKey);
  if (at == std::string::npos) return "";
  return lines.substr(at + kKey.size(), lines.find('\n', at + 1) - at - kKey.size());
}

/// How to get at a device file that this user may not open.
std::string how_to_get(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || (status.st_mode & S_IWGRP) == 0 || status.st_gid == 0) {
    return "Give it to a group with a udev rule (GROUP=\"render\", MODE=\"0660\"), and join that.";
  }
  group entry{};
  group* found = nullptr;
  std::array<char, 4096> strings{};
  ::getgrgid_r(status.st_gid, &entry, strings.data(), strings.size(), &found);
  return text("Run `sudo usermod -aG {} $USER` and log in again; for a container, --group-add {}.",
              found == nullptr ? std::to_string(status.st_gid) : found->gr_name, status.st_gid);
}

class DriverCheck {
 public:
  DriverCheck(const SystemFiles& system, const Runtime& runtime, const Findings& findings)
      : system_(system), runtime_(runtime), findings_(findings) {}

  /// Returns the cards that the driver has.
  [[nodiscard]] std::vector<Card> bound_to(const std::string& driver, bool amd,
                                           std::span<const Card> cards) const {
    std::vector<Card> bound;
    for (const Card& card : cards) {
      if (card.amd != amd) continue;
      const std::string actual = driver_of(system_, card);
      if (actual == driver || in_use(card)) {
        bound.push_back(card);
        continue;
      }
      findings_.problem(
          severity(amd), "driver",
          text("GPU {} has {}, not {}", card.pci_address,
               actual.empty() ? "no driver" : "the driver " + actual, driver),
          text("Install {0} and run `sudo modprobe {0}`; dmesg says why it refuses a GPU.",
               driver));
    }
    if (!bound.empty()) {
      const std::string version = system_.read(text("/sys/module/{}/version", driver));
      findings_.ok("driver",
                   text("{} {} has {} GPU{}", driver, version.empty() ? "of this kernel" : version,
                        bound.size(), bound.size() == 1 ? "" : "s"));
    }
    return bound;
  }

  void device_file(const std::string& path, bool amd, Status if_missing,
                   const std::string& how_to_make) const {
    const std::string located = system_.locate(path);
    if (!system_.exists(path)) {
      findings_.problem(if_missing, "device_files", path + " is missing", how_to_make);
    } else if (::faccessat(AT_FDCWD, located.c_str(), R_OK | W_OK, AT_EACCESS) != 0) {
      findings_.problem(severity(amd), "device_files", "This user may not open " + path,
                        how_to_get(located));
    } else {
      findings_.ok("device_files", path + " can be read and written");
    }
  }

  void render_nodes(const Card& card) const {
    for (const std::string& node : system_.list(pci_directory(card.pci_address) + "/drm")) {
      if (!node.starts_with("renderD")) continue;
      // A container that is given some of the GPUs still sees them all in /sys.
      device_file(
          "/dev/dri/" + node, true, runtime_.gpus.empty() ? severity(true) : Status::Note,
          text("For GPU {}, start the container with --device /dev/dri.", card.pci_address));
    }
  }

  /// A fault is an error only if it leaves a build for that vendor with no GPU.
  [[nodiscard]] Status severity(bool amd) const {
    if (runtime_.name != (amd ? "HIP" : "CUDA")) return Status::Note;
    return runtime_.gpus.empty() ? Status::Error : Status::Warning;
  }

 private:
  [[nodiscard]] bool in_use(const Card& card) const {
    return std::ranges::any_of(runtime_.gpus, [&](const Runtime::Gpu& seen) {
      return seen.info.pci_address == card.pci_address;
    });
  }

  const SystemFiles& system_;
  const Runtime& runtime_;
  const Findings& findings_;
};

}  // namespace

std::vector<Card> find_cards(const SystemFiles& system) {
  std::vector<Card> cards;
  for (const std::string& address : system.list(pci_directory(""))) {
    const auto field = [&](const char* file) {
      return static_cast<unsigned>(system.number(pci_directory(address) + file).value_or(0));
    };
    const unsigned vendor = field("/vendor");
    if (is_gpu_model(vendor, field("/device"), field("/class") >> 8U)) {
      cards.push_back({address, vendor == kAmdVendor});
    }
  }
  return cards;
}

void check_drivers(const SystemFiles& system, std::span<const Card> cards, const Runtime& runtime,
                   const Findings& findings) {
  const DriverCheck check(system, runtime, findings);
  const std::vector<Card> amd = check.bound_to("amdgpu", true, cards);
  if (!amd.empty()) {
    check.device_file("/dev/kfd", true, check.severity(true),
                      "Start the container with --device /dev/kfd. On the host, "
                      "`dmesg | grep kfd` says why the driver made none.");
  }
  for (const Card& card : amd) check.render_nodes(card);
  if (!check.bound_to("nvidia", false, cards).empty()) {
    check.device_file("/dev/nvidiactl", false, check.severity(false),
                      "Start the container with --gpus all. On the host, run nvidia-smi as root.");
  }
}

}  // namespace rf::cli
