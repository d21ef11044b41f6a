#include "topology/fake_system.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/error.hpp"

namespace rf::test {

namespace fs = std::filesystem;

constexpr auto kOpenDirectory = static_cast<fs::perms>(0755);

FakeSystem::FakeSystem() : root_(fs::temp_directory_path() / "ringfence-test-XXXXXX") {
  if (::mkdtemp(root_.data()) == nullptr) fail_errno("mkdtemp");
  fs::permissions(root_, kOpenDirectory);
}

FakeSystem::~FakeSystem() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

void FakeSystem::make_parents(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string directory = root_ + path.substr(0, end);
    if (fs::create_directory(directory)) fs::permissions(directory, kOpenDirectory);
  }
}

std::string FakeSystem::write(const std::string& path, const std::string& content, unsigned mode) {
  make_parents(path);
  remove(path);
  std::ofstream(root_ + path, std::ios::binary) << content;
  fs::permissions(root_ + path, static_cast<fs::perms>(mode));
  return root_ + path;
}

void FakeSystem::link(const std::string& path, const std::string& target) {
  make_parents(path);
  fs::create_symlink(root_ + target, root_ + path);
}

void FakeSystem::remove(const std::string& path) { fs::remove_all(root_ + path); }

std::string topology_fixture(const std::string& name) {
  // The second serves a build that was carried to another machine, and runs in a checkout there.
  const std::string path = RF_TOPOLOGY_FIXTURES "/" + name + ".xml";
  return fs::exists(path) ? path : "tests/topology/data/" + name + ".xml";
}

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_errno("opening " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string replaced(std::string content, const std::string& from, const std::string& to) {
  size_t at = content.find(from);
  if (at == std::string::npos) fail(rfInternalError, "the test's input has no \"{}\"", from);
  for (; at != std::string::npos; at = content.find(from, at + to.size())) {
    content.replace(at, from.size(), to);
  }
  return content;
}

}  // namespace rf::test
