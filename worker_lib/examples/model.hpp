// A small neural network and the data that it learns. Knows nothing of ranks.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace example {

inline constexpr int inputs = 8;
inline constexpr int hidden = 64;

struct Sample {
  std::array<float, inputs> x;
  float y;
};

// In [-1, 1). The standard fixes the engine's output but not that of its distributions.
template <typename Engine>
float uniform(Engine& engine) {
  return static_cast<float>(engine() % 65536) / 32768 - 1;
}

// A sample depends only on its number, so any rank can make any part of a batch.
inline Sample make_sample(uint64_t number) {
  std::minstd_rand engine(static_cast<uint32_t>((number + 1) * 0x9e3779b97f4a7c15 >> 33));
  Sample sample{};
  for (float& value : sample.x) value = uniform(engine);
  const auto& x = sample.x;
  sample.y = std::sin(2 * x[0] + x[1]) + x[2] * x[3] + 0.5F * (x[4] - x[5]);
  return sample;
}

// One hidden layer of tanh units. All weights are in one vector, which one allreduce can cover.
class Model {
 public:
  explicit Model(unsigned seed) : weights(hidden * per_unit + 1) {
    std::mt19937 engine(seed);
    for (float& weight : weights) weight = 0.4F * uniform(engine);
  }

  float squared_error(const Sample& sample) const {
    Activations activations;
    const float error = predict(sample, activations) - sample.y;
    return error * error;
  }

  void add_gradient(const Sample& sample, std::span<float> gradient) const {
    Activations activations;
    const float slope = 2 * (predict(sample, activations) - sample.y);
    for (int unit = 0; unit < hidden; ++unit) {
      const float activation = activations[unit];
      const int first = unit * per_unit;
      const float inner = slope * weights[first + outgoing] * (1 - activation * activation);
      for (int i = 0; i < inputs; ++i) gradient[first + i] += inner * sample.x[i];
      gradient[first + bias] += inner;
      gradient[first + outgoing] += slope * activation;
    }
    gradient.back() += slope;
  }

  std::vector<float> weights;

 private:
  using Activations = std::array<float, hidden>;
  // A unit's weights: one for each input, then these two. The output's bias comes last of all.
  static constexpr int bias = inputs;
  static constexpr int outgoing = inputs + 1;
  static constexpr int per_unit = inputs + 2;

  float predict(const Sample& sample, Activations& activations) const {
    float output = weights.back();
    for (int unit = 0; unit < hidden; ++unit) {
      const int first = unit * per_unit;
      float sum = weights[first + bias];
      for (int i = 0; i < inputs; ++i) sum += weights[first + i] * sample.x[i];
      activations[unit] = std::tanh(sum);
      output += weights[first + outgoing] * activations[unit];
    }
    return output;
  }
};

}  // namespace example
