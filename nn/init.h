#ifndef SHARDWRIGHT_NN_INIT_H_
#define SHARDWRIGHT_NN_INIT_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace shardwright::nn {

// How a parameter's first values are drawn.
class Init {
 public:
  static Init Constant(float value) { return {Kind::kConstant, value}; }
  // With mean 0.
  static Init Normal(float deviation) { return {Kind::kNormal, deviation}; }
  // In [-bound, bound).
  static Init Uniform(float bound) { return {Kind::kUniform, bound}; }
  // The logarithm of a number that is uniform in [low, high).
  static Init LogOfUniform(float low, float high) {
    return {Kind::kLogOfUniform, (high - low) / 2, (high + low) / 2};
  }
  // PyTorch's default for a linear layer: uniform within 1 / sqrt(inputs).
  static Init FanIn(int64_t inputs);

  // Fills `values` with elements `offset` onwards of the parameter `name`. An
  // element depends on seed, name and index alone, so each rank draws only its
  // shard, and adding a layer leaves the other layers' weights as they were.
  void Draw(uint64_t seed, std::string_view name, int64_t offset,
            std::span<float> values) const;

 private:
  enum class Kind : uint8_t { kConstant, kNormal, kUniform, kLogOfUniform };

  Init(Kind kind, float scale, float center = 0)
      : kind_(kind), scale_(scale), center_(center) {}

  Kind kind_;
  float scale_;
  float center_;  // Only kLogOfUniform has one.
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_INIT_H_
