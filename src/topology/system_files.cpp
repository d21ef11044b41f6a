#include "topology/system_files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "base/fd.hpp"

namespace rf {
namespace {

std::optional<int64_t> leading_number(std::string_view digits) {
  const bool hexadecimal = digits.starts_with("0x");
  if (hexadecimal) digits.remove_prefix(2);
  int64_t value = 0;
  const auto parsed =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, hexadecimal ? 16 : 10);
  return parsed.ec == std::errc{} ? std::optional(value) : std::nullopt;
}

struct CloseDirectory {
  void operator()(DIR* directory) const { ::closedir(directory); }
};

}  // namespace

std::string SystemFiles::locate(std::string_view path) const { return root_ + std::string(path); }

bool SystemFiles::exists(std::string_view path) const {
  return ::access(locate(path).c_str(), F_OK) == 0;
}

std::string SystemFiles::read(std::string_view path) const {
  constexpr size_t kMostBytes = size_t{64} << 10;
  const Fd file(::open(locate(path).c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 4096> block{};
  while (file && content.size() < kMostBytes) {
    const ssize_t got = ::read(file.get(), block.data(), block.size());
    if (got <= 0) break;
    content.append(block.data(), static_cast<size_t>(got));
  }
  content.erase(content.find_last_not_of(" \t\n") + 1);
  return content;
}

std::optional<int64_t> SystemFiles::number(std::string_view path) const {
  return leading_number(read(path));
}

std::vector<std::string> SystemFiles::list(std::string_view directory) const {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, CloseDirectory> stream(::opendir(locate(directory).c_str()));
  if (!stream) return names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
  while (const dirent* entry = ::readdir(stream.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

std::optional<int64_t> property(std::string_view lines, std::string_view name) {
  while (!lines.empty()) {
    if (lines.starts_with(name) && lines.substr(name.size()).starts_with(' ')) {
      return leading_number(lines.substr(name.size() + 1));
    }
    lines.remove_prefix(std::min(lines.find('\n'), lines.size() - 1) + 1);
  }
  return std::nullopt;
}

std::string pci_directory(std::string_view pci_address) {
  return "/sys/bus/pci/devices/" + std::string(pci_address);
}

}  // namespace rf
