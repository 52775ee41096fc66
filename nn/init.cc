#include "shardwright/nn/init.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "shardwright/base/philox.h"

namespace shardwright::nn {
namespace {

// FNV-1a. Weights must not change with a standard library's std::hash.
uint64_t Hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char c : text) {
    hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3U;
  }
  return hash;
}

// Box-Muller.
std::array<float, 4> Normals(const PhiloxBlock& block) {
  std::array<float, 4> values{};
  for (int i = 0; i < 4; i += 2) {
    const float radius = std::sqrt(-2 * std::log(1 - UnitFloat(block.word[i])));
    const float angle =
        2 * std::numbers::pi_v<float> * UnitFloat(block.word[i + 1]);
    values[i] = radius * std::cos(angle);
    values[i + 1] = radius * std::sin(angle);
  }
  return values;
}

std::array<float, 4> Uniforms(const PhiloxBlock& block) {
  std::array<float, 4> values{};
  for (int i = 0; i < 4; ++i) values[i] = (2 * UnitFloat(block.word[i])) - 1;
  return values;
}

}  // namespace

Init Init::FanIn(int64_t inputs) {
  return Uniform(1 / std::sqrt(static_cast<float>(inputs)));
}

void Init::Draw(uint64_t seed, std::string_view name, int64_t offset,
                std::span<float> values) const {
  if (kind_ == Kind::kConstant) {
    std::ranges::fill(values, scale_);
    return;
  }
  const uint64_t hash = Hash(name);
  const int64_t end = offset + std::ssize(values);
  for (int64_t index = offset; index < end;) {
    const PhiloxBlock block =
        Philox(seed, static_cast<uint32_t>(hash),
               static_cast<uint32_t>(hash >> 32), index / 4);
    const auto four = kind_ == Kind::kNormal ? Normals(block) : Uniforms(block);
    for (int64_t i = index % 4; i < 4 && index < end; ++i, ++index) {
      values[index - offset] = scale_ * four[i];
    }
  }
  if (kind_ != Kind::kLogOfUniform) return;
  for (float& value : values) value = std::log(center_ + value);
}

}  // namespace shardwright::nn
