#include "compat/conf_files.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <system_error>

#include "compat/environment.hpp"

namespace rf::compat {
namespace {

constexpr size_t kMostFileBytes = 1 << 20;

/// Without its quotes, or else without a comment after it.
std::string_view plain_value(std::string_view value) {
  const size_t comment = std::min(value.find(" #"), value.find("\t#"));
  const std::string_view whole = trim(value);
  if (whole.starts_with('"') || whole.starts_with('\'')) {
    const size_t close = whole.find(whole[0], 1);
    if (close != std::string_view::npos) return whole.substr(1, close - 1);
  }
  return trim(value.substr(0, comment));
}

/// False if it is neither a setting, a comment nor blank.
bool apply_line(std::string_view line) {
  line = trim(line);
  if (line.empty() || line.starts_with('#')) return true;
  if (line.starts_with("export ")) line.remove_prefix(7);
  const size_t equals = line.find('=');
  std::string name(trim(line.substr(0, equals)));
  if (equals == std::string_view::npos || name.find_first_of(" \t") != std::string::npos)
    return false;
  if (const std::string upper = in_capitals(name);
      is_nccls(upper) || upper.starts_with("RINGFENCE_")) {
    name = upper;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): see load_conf_files
  return ::setenv(name.c_str(), std::string(plain_value(line.substr(equals + 1))).c_str(), 0) == 0;
}

void load_file(const std::string& path, bool named, std::vector<std::string>& problems) {
  const auto complain = [&](const std::string& what) {
    problems.push_back((named ? "NCCL_CONF_FILE \"" : "\"") + path + "\" " + what);
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file && errno == ENOENT && !named) return;
  std::string content(kMostFileBytes + 1, '\0');
  if (file) content.resize(std::fread(content.data(), 1, content.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    return complain("cannot be read: " + std::generic_category().message(errno));
  }
  if (content.size() > kMostFileBytes) return complain("is ignored, since it is over 1 MiB");
  if (content.find('\0') != std::string::npos) {
    return complain("is ignored, since it isn't plain text; save it as UTF-8, not UTF-16");
  }
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);

  std::istringstream lines(content);
  int number = 0;
  int first_bad = 0;
  int bad = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (!apply_line(line) && bad++ == 0) first_bad = number;
  }
  if (bad == 0) return;
  complain("has no NAME=value on line " + std::to_string(first_bad) +
           (bad > 1 ? " and " + std::to_string(bad - 1) + " more" : "") + "; the rest is used");
}

}  // namespace

std::vector<std::string> load_conf_files() {
  std::vector<std::string> problems;
  if (const char* path = variable("NCCL_CONF_FILE")) {
    load_file(std::string(trim(path)), true, problems);
  } else if (const char* home = variable("HOME")) {
    load_file(std::string(home) + "/." RF_COMPAT_NAME ".conf", false, problems);
  }
  load_file("/etc/" RF_COMPAT_NAME ".conf", false, problems);
  return problems;
}

}  // namespace rf::compat
