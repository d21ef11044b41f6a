// Processes that an MPI launcher started.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/error.hpp"
#include "mpi_module.hpp"
#include "team.hpp"

namespace rf::bench {
namespace {

class MpiTeam final : public Team {
 public:
  explicit MpiTeam(Mpi& mpi) : Team(mpi.rank(), mpi.size()), mpi_(mpi) {}

  void align() override { mpi_.barrier(); }
  /// The launcher ends the other processes when one fails.
  void poll() const override {}
  void report(const Failure& failure) override {
    print_failure(failure.message);
    failed = true;
  }
  [[nodiscard]] Mpi* mpi() const override { return &mpi_; }

  bool failed = false;

 private:
  void gather_bytes(const void* send, void* recv, size_t bytes) override {
    mpi_.gather(send, recv, bytes);
  }

  Mpi& mpi_;
};

Mpi& start_mpi() {
  std::array<char, PATH_MAX> buffer{};
  if (readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0) fail_errno("readlink");
  const std::string program = buffer.data();
  const std::string folder = program.substr(0, program.rfind('/') + 1);
  // Where the module is installed, and else where it is built.
  std::string path = folder + RF_INSTALLED_MODULES "/bench-mpi.so";
  if (access(path.c_str(), F_OK) != 0) path = folder + "../lib/ringfence/bench-mpi.so";
  // Global, because an MPI's own plug-ins look for its symbols there.
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* start = module == nullptr ? nullptr : dlsym(module, "rfBenchStartMpi");
  if (start == nullptr) {
    fail(rfUnsupported,
         "an MPI launcher started this run, but MPI support doesn't load ({}); build Ringfence "
         "with this machine's MPI, or leave out the launcher and use --ranks",
         dlerror());
  }
  return *reinterpret_cast<decltype(&rfBenchStartMpi)>(start)();
}

}  // namespace

bool launched_by_mpi() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

int run_under_mpi(const Work& work) {
  Mpi& mpi = start_mpi();
  MpiTeam team(mpi);
  const int status = work(team);
  if (team.failed) {
    mpi.abort(status);
  } else {
    mpi.finalize();
  }
  return status;
}

}  // namespace rf::bench
