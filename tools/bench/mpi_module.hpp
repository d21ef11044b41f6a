// All that the benchmark needs of MPI. It is a module of its own, loaded only under an MPI
// launcher, so the program runs where there is no MPI. MPI's errors end the job.
#pragma once

#include <cstddef>
#include <string>

#include "cases.hpp"

namespace rf::bench {

class Mpi {
 public:
  virtual ~Mpi() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual std::string version() const = 0;
  virtual void gather(const void* send, void* recv, size_t bytes) = 0;
  virtual void barrier() = 0;
  /// The collective that is being timed. In place, the pointers are as NCCL takes them.
  virtual void call(const Shape& shape, const std::byte* send, std::byte* recv) = 0;
  virtual void finalize() = 0;
  virtual void abort(int status) = 0;
};

}  // namespace rf::bench

/// Starts MPI. Call it once.
extern "C" RF_API rf::bench::Mpi* rfBenchStartMpi();
