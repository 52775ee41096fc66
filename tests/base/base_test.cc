#include <bit>
#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/bfloat16.h"
#include "shardwright/base/float16.h"
#include "shardwright/base/philox.h"
#include "shardwright/base/text.h"

namespace shardwright {
namespace {

using Words = std::vector<uint32_t>;

Words WordsOf(const PhiloxBlock& block) {
  return {std::begin(block.word), std::end(block.word)};
}

TEST_CASE("Philox gives the known answers that its authors publish") {
  CHECK(WordsOf(Philox(0, 0, 0, 0)) ==
        Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(WordsOf(Philox(0x299f31d0a4093822, 0x13198a2e, 0x03707344,
                       0x85a308d3243f6a88)) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
  CHECK(UnitFloat(0) == 0);
  CHECK(UnitFloat(0xffffffff) < 1);
}

TEST_CASE("bfloat16 rounds ties to even, and keeps NaN") {
  const auto round = [](float x) {
    return BFloat16ToFloat(FloatToBFloat16(x));
  };
  CHECK(round(257) == 256);
  CHECK(round(259) == 260);
  CHECK(round(257.5F) == 258);
  CHECK(std::isnan(round(std::bit_cast<float>(0x7f800001U))));
  CHECK(std::isnan(round(std::bit_cast<float>(0xffffffffU))));
}

TEST_CASE("sizes read well") {
  CHECK(FormatBytes(1023) == "1023 B");
  CHECK(FormatBytes(1536) == "1.5 KiB");
  CHECK(FormatBytes(int64_t{6} << 30) == "6.0 GiB");
}

TEST_CASE("only a near word is suggested") {
  const std::vector<std::string> keys = {"lr", "eps", "clip_norm"};
  CHECK(DidYouMean("clip_nrom", keys) == "; did you mean 'clip_norm'?");
  CHECK(DidYouMean("LR", keys) == "; did you mean 'lr'?");
  CHECK(DidYouMean("momentum", keys).empty());
}

TEST_CASE("float16 converts as the compiler's own type does") {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    const auto value = static_cast<float>(std::bit_cast<_Float16>(half));
    if (std::isnan(value)) {
      REQUIRE(std::isnan(Float16ToFloat(FloatToFloat16(value))));
      continue;
    }
    REQUIRE(std::bit_cast<uint32_t>(Float16ToFloat(half)) ==
            std::bit_cast<uint32_t>(value));
  }
  // A stride that meets every tie of a normal value, and its two neighbours.
  for (uint64_t bits = 0x1000; bits < 0x100000000; bits += 0x1000) {
    for (const uint64_t near : {bits - 1, bits, bits + 1}) {
      const auto value = std::bit_cast<float>(static_cast<uint32_t>(near));
      const auto expected =
          std::bit_cast<uint16_t>(static_cast<_Float16>(value));
      if (!std::isnan(value) && FloatToFloat16(value) != expected) FAIL(value);
    }
  }
}

}  // namespace
}  // namespace shardwright
