#include "preload.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "base/error.hpp"
#include "doctor.hpp"

namespace rf::cli {
namespace {

namespace fs = std::filesystem;

std::string find_drop_in() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  // Where it is installed, and else where it is built.
  fs::path path = folder / RF_INSTALLED_MODULES / "compat" / RF_COMPAT_SONAME;
  if (!fs::exists(path)) path = folder / "../lib/ringfence/compat" / RF_COMPAT_SONAME;
  std::string plain = path.lexically_normal();
  // The loader would only warn of these two, and the command would run on its own library.
  if (!fs::exists(path)) {
    fail(rfUnsupported, "the drop-in {} is missing; build with -DRINGFENCE_DROP_IN=ON", plain);
  }
  if (plain.find_first_of(" :") != std::string::npos) {
    fail(rfUnsupported,
         "LD_PRELOAD cannot name \"{}\"; move it to a path without a space or a colon", plain);
  }
  return plain;
}

/// Other launchers pass the whole environment to other nodes. Open MPI's has to be asked.
bool is_open_mpi(const std::string& program) {
  std::istringstream folders(program.find('/') == std::string::npos ? environment("PATH") : ".");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code missing;
    const fs::path real = fs::canonical(fs::path(folder) / program, missing);
    if (missing) continue;
    const fs::path name = real.filename();
    return name == "orterun" || ((name == "mpirun" || name == "mpirun.openmpi") &&
                                 fs::exists(real.parent_path() / "ompi_info"));
  }
  return false;
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread
void prepend(const char* variable, const std::string& path) {
  const std::string others = environment(variable);
  ::setenv(variable, (path + (others.empty() ? "" : ":" + others)).c_str(), 1);
}

void ask_open_mpi_to_forward(std::vector<std::string>& command) {
  // It takes this list or -x, and refuses both together.
  constexpr const char* kList = "OMPI_MCA_mca_base_env_list";
  if (const std::string list = environment(kList); !list.empty()) {
    ::setenv(kList, (list + ";LD_PRELOAD;PYTHONPATH").c_str(), 1);
    return;
  }
  const auto own_list = std::ranges::find(command, "mca_base_env_list");
  if (command.end() - own_list >= 2) {
    own_list[1] += ";LD_PRELOAD;PYTHONPATH";
    return;
  }
  for (auto word = command.begin(); word != command.end(); ++word) {
    // A colon starts another program, with options of its own.
    if (word == command.begin() || *word == ":")
      word = command.insert(word + 1, {"-x", "LD_PRELOAD", "-x", "PYTHONPATH"});
  }
}

}  // namespace

int run_preloaded(std::vector<std::string> command) {
  if (command.empty())
    fail(rfInvalidArgument, "name a command: ringfence run COMMAND [ARGUMENT...]");
  const fs::path drop_in = find_drop_in();
  prepend("LD_PRELOAD", drop_in);
  prepend("PYTHONPATH", drop_in.parent_path() / "python");  // it holds only a plugin for JAX
  if (is_open_mpi(command[0])) ask_open_mpi_to_forward(command);

  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  ::execvp(words[0], words.data());
  const int cause = errno;
  std::cerr << text("ringfence: cannot run \"{}\": {}\n", command[0],
                    std::generic_category().message(cause));
  return cause == ENOENT ? 127 : 126;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace rf::cli
