// The linear model that the C++ examples train, and its samples.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "devices.hpp"

inline constexpr int kFeatures = 64;
inline constexpr int kSamples = 256;  // on each rank
inline constexpr float kRate = 1.0F;

/// Between -1 and 1.
ANYWHERE inline float noise(uint32_t seed) {
  for (int round = 0; round < 3; ++round) seed = (seed ^ seed >> 15) * 0x2c1b3c6dU + 1;
  return static_cast<float>(seed >> 8) * 0x1p-23F - 1;
}

/// What the model has to find.
ANYWHERE inline float true_weight(int feature) { return noise(~static_cast<uint32_t>(feature)); }

/// One rank's state, in its device's memory.
struct Replica {
  float inputs[kSamples][kFeatures];
  float labels[kSamples];
  float errors[kSamples];
  float weights[kFeatures];
  float gradient[kFeatures];
};

struct MakeSample {
  Replica* replica;
  int rank;
  ANYWHERE void operator()(int sample) const {
    float label = 0;
    for (int feature = 0; feature < kFeatures; ++feature) {
      const float input = noise((rank * kSamples + sample) * kFeatures + feature);
      replica->inputs[sample][feature] = input;
      label += input * true_weight(feature);
    }
    replica->labels[sample] = label;
  }
};

struct Guess {
  Replica* replica;
  int rank;
  ANYWHERE void operator()(int feature) const {
    replica->weights[feature] = noise(rank * kFeatures + feature);
  }
};

struct Forward {
  Replica* replica;
  ANYWHERE void operator()(int sample) const {
    float output = 0;
    for (int feature = 0; feature < kFeatures; ++feature) {
      output += replica->inputs[sample][feature] * replica->weights[feature];
    }
    replica->errors[sample] = output - replica->labels[sample];
  }
};

struct Backward {
  Replica* replica;
  ANYWHERE void operator()(int feature) const {
    float sum = 0;
    for (int sample = 0; sample < kSamples; ++sample) {
      sum += replica->errors[sample] * replica->inputs[sample][feature];
    }
    replica->gradient[feature] = sum / kSamples;
  }
};

struct Update {
  Replica* replica;
  ANYWHERE void operator()(int feature) const {
    replica->weights[feature] -= kRate * replica->gradient[feature];
  }
};

/// From the true weights.
inline float distance(const std::vector<float>& weights) {
  float squares = 0;
  for (int feature = 0; feature < kFeatures; ++feature) {
    squares += std::pow(weights[feature] - true_weight(feature), 2.0F);
  }
  return std::sqrt(squares);
}
