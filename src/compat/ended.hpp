// After a revoke, or a shrink that leaves a failure behind, NCCL reports success for the old
// communicator, and frameworks wait for that. The C API goes on reporting the failure.
#pragma once

#include <ringfence/ringfence.h>

#include <cstdint>

namespace rf::compat {

enum class Ending : uint8_t { None, Finalized, Revoked, Shrunk };

Ending ending_of(rfComm_t comm) noexcept;
void set_ending(rfComm_t comm, Ending ending) noexcept;
inline bool hides_failure(Ending ending) { return ending >= Ending::Revoked; }

}  // namespace rf::compat
