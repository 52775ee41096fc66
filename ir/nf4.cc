#include "shardwright/ir/nf4.h"

#include <cmath>
#include <cstring>

namespace shardwright::nf4 {
namespace {

constexpr std::string_view kPlain = "nf4";
constexpr std::string_view kTransposed = "nf4_transposed";

// The "dynamic" 8-bit type: 0, 1, and with either sign the middles of equal
// steps from 0.1 to 1, in seven decades. Each has twice the steps of the one
// below it.
constexpr std::array<float, 256> kScaleLevels = [] {
  constexpr int kZero = 127;
  std::array<float, 256> levels = {};
  int count = 0;
  double decade = 1e-6;
  for (int steps = 1; count < kZero; steps *= 2, decade *= 10) {
    for (int i = 0; i < steps; ++i) {
      const auto level =
          static_cast<float>(decade * (0.1 + (0.9 * (i + 0.5) / steps)));
      ++count;
      levels[kZero + count] = level;
      levels[kZero - count] = -level;
    }
  }
  levels.back() = 1;
  return levels;
}();

// The two levels of each byte of codes, which halves the lookups.
constexpr std::array<std::array<float, 2>, 256> kPairs = [] {
  std::array<std::array<float, 2>, 256> pairs = {};
  for (size_t byte = 0; byte < pairs.size(); ++byte)
    pairs[byte] = {kLevels[byte >> 4], kLevels[byte & 15]};
  return pairs;
}();

}  // namespace

const std::array<float, 256>& ScaleLevels() { return kScaleLevels; }

std::optional<Matrix> Matrix::Stored(std::string_view storage,
                                     const Shape& shape) {
  if (storage == kPlain) return Matrix{shape};
  if (storage == kTransposed && shape.size() == 2) return Matrix{shape, true};
  return std::nullopt;
}

std::string_view Matrix::storage() const {
  return transposed ? kTransposed : kPlain;
}

Parts Parts::Of(const void* words, Layout layout) {
  const auto* bytes = static_cast<const uint8_t*>(words);
  const auto* floats = static_cast<const float*>(words);
  return {bytes, bytes + (layout.scales() * kWordBytes),
          floats + layout.spreads(), floats[layout.mean()]};
}

void Parts::Widen(int64_t block, float* values) const {
  // A GPU would fuse the two operations, so every device does.
  const float scale = std::fma(kScaleLevels[scales[block]],
                               spreads[block / kGroupBlocks], mean);
  const uint8_t* from = codes + (block * kBlockElements / 2);
  for (int64_t i = 0; i < kBlockElements; i += 4) {
    std::array<float, 4> four;
    std::memcpy(four.data(), &kPairs[from[i / 2]], sizeof(kPairs[0]));
    std::memcpy(four.data() + 2, &kPairs[from[(i / 2) + 1]], sizeof(kPairs[0]));
    for (int k = 0; k < 4; ++k) values[i + k] = four[k] * scale;
  }
}

}  // namespace shardwright::nf4
