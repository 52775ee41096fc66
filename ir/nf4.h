// NF4, the 4-bit storage of frozen matrices, with bitsandbytes' numbers.
//
// A block of 64 weights has a scale, and a weight is that scale times one of 16
// levels. The scales are quantised in turn, to 8 bits: a block's scale is the
// matrix's mean scale, plus one of 256 levels times the spread of its group of
// 256 blocks. That makes 4.127 bits a weight.

#ifndef SHARDWRIGHT_IR_NF4_H_
#define SHARDWRIGHT_IR_NF4_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/base/integer.h"
#include "shardwright/ir/type.h"

namespace shardwright::nf4 {

// The op that makes floats of a packed matrix.
inline constexpr std::string_view kWidenOp = "widen_nf4";
// The attribute of a `parameter` that holds its Matrix::storage(), if any.
inline constexpr const char* kStorageAttribute = "storage";

inline constexpr int64_t kBlockElements = 64;
inline constexpr int64_t kBlockWords = 8;
inline constexpr int64_t kGroupBlocks = 256;
inline constexpr int64_t kWordBytes = 4;

inline constexpr std::array<float, 16> kLevels = {
    -1.0F,         -0.696192801F, -0.525073051F,  -0.394917488F,
    -0.284441382F, -0.184773430F, -0.0910500363F, 0.0F,
    0.0795802996F, 0.160930201F,  0.246112302F,   0.337915242F,
    0.440709829F,  0.562617004F,  0.722956836F,   1.0F};

// The levels of the scales, in rising order.
const std::array<float, 256>& ScaleLevels();

// Where the parts of a packed matrix begin, in 32-bit words. The codes come
// first, two to a byte with the first in the high half, padded to whole blocks.
struct Layout {
  int64_t elements = 0;

  constexpr int64_t blocks() const { return CeilDiv(elements, kBlockElements); }
  // A byte for each block.
  constexpr int64_t scales() const { return blocks() * kBlockWords; }
  // An fp32 number for each group.
  constexpr int64_t spreads() const {
    return scales() + CeilDiv(blocks(), kWordBytes);
  }
  // One fp32 number.
  constexpr int64_t mean() const {
    return spreads() + CeilDiv(blocks(), kGroupBlocks);
  }
  constexpr int64_t words() const { return mean() + 1; }
};

// A weight that is stored in NF4.
struct Matrix {
  // The inverse of storage(). Empty for a name of anything else.
  static std::optional<Matrix> Stored(std::string_view storage,
                                      const Shape& shape);

  // "nf4" or "nf4_transposed". It also names the weight's slot in a checkpoint.
  std::string_view storage() const;
  Layout layout() const { return {Elements(shape)}; }

  Shape shape;
  // Blocks run along a layer's inputs. So a weight of shape [inputs, outputs],
  // such as GPT-2's, is packed as its transpose.
  bool transposed = false;
};

// The parts of a packed matrix on the host, or of its run from some group on.
struct Parts {
  static Parts Of(const void* words, Layout layout);

  // Writes the 64 weights of a block.
  void Widen(int64_t block, float* values) const;

  const uint8_t* codes = nullptr;
  const uint8_t* scales = nullptr;
  const float* spreads = nullptr;
  float mean = 0;
};

}  // namespace shardwright::nf4

#endif  // SHARDWRIGHT_IR_NF4_H_
