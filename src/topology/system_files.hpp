// The kernel's files in /sys, /proc and /dev, under a root that tests can move.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rf {

class SystemFiles {
 public:
  SystemFiles() = default;
  explicit SystemFiles(std::string root) : root_(std::move(root)) {}

  /// Where an absolute path of the system lies under this root.
  [[nodiscard]] std::string locate(std::string_view path) const;
  [[nodiscard]] bool exists(std::string_view path) const;
  /// Up to 64 KiB, less trailing white space. Empty if it cannot be read.
  [[nodiscard]] std::string read(std::string_view path) const;
  /// A file that starts with one integer, decimal or 0x hexadecimal.
  [[nodiscard]] std::optional<int64_t> number(std::string_view path) const;
  /// The names in a directory, sorted.
  [[nodiscard]] std::vector<std::string> list(std::string_view directory) const;

 private:
  std::string root_;
};

/// The value in a text of "name value" lines.
std::optional<int64_t> property(std::string_view lines, std::string_view name);

/// The directory of a PCI device in /sys.
std::string pci_directory(std::string_view pci_address);

}  // namespace rf
