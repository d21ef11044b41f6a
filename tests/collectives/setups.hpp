// What the collectives run on when the environment doesn't choose.
#pragma once

#include <vector>

#include "support/fixture.hpp"

namespace rf::test {

inline std::vector<Setup> usual_setups(bool (*fits)(const Setup&) = nullptr) {
  return choose({{Backend::Host, 3, Launch::Processes},
                 {Backend::Host, 4, Launch::Threads},
                 {Backend::Host, 2, Launch::Group},
                 {Backend::Host, 3, Launch::Threads, "2,1"},
                 {Backend::Host, 3, Launch::Processes, "1"},
                 {Backend::Gpu, 2, Launch::Threads},
                 {Backend::Gpu, 3, Launch::Group}},
                fits);
}

/// The most bytes in a message of a random sequence.
inline size_t usual_most_bytes() { return by_effort<size_t>(2'000, 40'000, 300'000, 3'000'000); }

}  // namespace rf::test
