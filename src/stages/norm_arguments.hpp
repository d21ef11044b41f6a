// The residual and the RMS norm that follow a sum, for kernels and the CPU alike.
//
// All ranks must get the same bits, so where CPUs may take part a row's squares have one order: in
// turn within each 16 bytes; by halves over each kNormLanes of those, which make a group; in turn
// over the groups whose numbers are equal modulo kNormLanes; and by halves over those sums.
#pragma once

#include <cmath>

#include "executor/gpu/work.hpp"

namespace rf::stages {

inline constexpr uint32_t kNormLanes = 32;

struct NormArguments {
  kernels::StageFrame frame;
  const std::byte* send;
  const std::byte* residual;
  const std::byte* weight;
  std::byte* norm_out;
  std::byte* residual_out;
  float* sums;  ///< rows x hidden, where a plain all-reduce makes them
  uint32_t rows;
  uint32_t hidden;
  float epsilon;
  float bias;
  bool aligned;  ///< every row is whole Packs, at a Pack's alignment

  [[nodiscard]] RF_SHARED float scale(float squares) const {
    return 1.0F / sqrtf(squares / static_cast<float>(hidden) + epsilon);
  }
  [[nodiscard]] RF_SHARED float normed(float value, float its_scale, float its_weight) const {
    return value * its_scale * (bias + its_weight);
  }
};

/// How the fused kernel cuts its rows. A block takes one tile of whole rows at a time.
struct NormTiling {
  static constexpr uint32_t kMostPacks = 2048;  ///< of a tile, which registers hold

  /// Up to kMostPacks, by which it divides a smaller number with one multiplication.
  struct Divisor {
    uint32_t value;
    uint32_t reciprocal;

    static Divisor of(uint32_t divisor) { return {divisor, kMostPacks * kMostPacks / divisor + 1}; }
    [[nodiscard]] RF_SHARED uint32_t into(uint32_t pack) const {
      return pack * reciprocal / (kMostPacks * kMostPacks);
    }
  };

  uint32_t rows;   ///< of a tile
  Divisor width;   ///< the threads of a row's team: a multiple of kNormLanes
  uint32_t packs;  ///< that each of them has
  bool streams;    ///< the buffers shouldn't push the packets out of the cache
  bool two_hops;
  Divisor share;        ///< the Packs of a tile that each rank adds up: in one hop, all
  uint32_t slot_bytes;  ///< what a tile takes of a link's packet area
  uint32_t slots;       ///< that a block has there, and uses in turn
  uint32_t tiles;
  uint32_t blocks;
  uint32_t rank;  ///< the one field in which ranks differ
};

struct FusedNormArguments {
  NormArguments norm;
  NormTiling tiling;
};

}  // namespace rf::stages
