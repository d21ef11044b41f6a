// A temporary directory that stands in for /sys, /proc and /dev, or holds a test's input files.
#pragma once

#include <string>

#include "topology/system_files.hpp"

namespace rf::test {

class FakeSystem {
 public:
  FakeSystem();
  FakeSystem(const FakeSystem&) = delete;
  FakeSystem& operator=(const FakeSystem&) = delete;
  ~FakeSystem();

  /// Makes the directories on the way, open to every user. Returns where the file really is.
  std::string write(const std::string& path, const std::string& content, unsigned mode = 0666);
  void link(const std::string& path, const std::string& target);
  void remove(const std::string& path);
  [[nodiscard]] SystemFiles files() const { return SystemFiles(root_); }

 private:
  void make_parents(const std::string& path);

  std::string root_;
};

/// The path of one of the project's topology files, such as "mesh".
std::string topology_fixture(const std::string& name);

std::string contents_of(const std::string& path);

/// With every `from` replaced. Throws if there is none.
std::string replaced(std::string content, const std::string& from, const std::string& to);

}  // namespace rf::test
