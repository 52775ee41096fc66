// Stochastic rounding of a parameter's state to bf16.
//
// Rounding to nearest drops every change below half a unit in the last place,
// so a weight stalls and a slow average never decays. Here a value goes to one
// of its two neighbours, the nearer with the greater chance, and is right on
// average. The chance comes from a 16-bit draw that depends only on the seed,
// the parameter, the slot, the element and the update. So no layout, piece,
// thread or device changes it, and a checkpoint needs no generator's state.
// The elements of a split parameter are counted part by part.

#ifndef SHARDWRIGHT_IR_ROUNDING_H_
#define SHARDWRIGHT_IR_ROUNDING_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardwright/ir/attributes.h"
#include "shardwright/ir/mesh.h"

namespace shardwright::rounding {

// The input of a training step that holds a Key, as i32[4], for the parameters
// that `part` splits. That is empty for those that are not split.
inline std::string KeyInput(RankGroup part, bool sharded) {
  return (sharded ? "$rounding_key." : "$rounding_key.whole.") + Name(part);
}

struct Key {
  uint32_t seed_low = 0;
  uint32_t seed_high = 0;
  uint32_t update = 0;  // From 1. A skipped step does not count.
  uint32_t rank = 0;    // Which run the rank has, counting part by part.
};
inline constexpr int64_t kKeyWords = sizeof(Key) / sizeof(uint32_t);

// The attributes of an op that rounds. It has a stream for each tensor that it
// overwrites, or none if all of those are fp32. Its element i is element
// rank * shard + first + i of the whole parameter, so `shard` is 0 for a
// replica.
inline constexpr const char* kStreams = "streams";
inline constexpr const char* kShard = "shard";
inline constexpr const char* kFirst = "first";

// Whether an op with these attributes rounds. Its last operand is then the key.
inline bool Rounds(const Attributes& attributes) {
  return attributes.Find(kStreams) != nullptr &&
         !attributes.Ints(kStreams).empty();
}

// The FNV-1a hash of "parameter/slot". The top bit sets it apart from the
// streams of dropout, which count from 0.
constexpr uint32_t StreamOf(std::string_view parameter, std::string_view slot) {
  uint32_t hash = 0x811c9dc5U;
  for (const std::string_view part : {parameter, std::string_view("/"), slot}) {
    for (const char c : part)
      hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193U;
  }
  return hash | 0x80000000U;
}

// Element e of a parameter draws the (e % 8)-th 16 bits, low half first, of
// Philox(seed, stream, update, e / 8).
inline constexpr int kDrawsPerBlock = 8;

// Where a run of elements stands in that sequence.
struct Draws {
  uint64_t seed = 0;
  uint32_t stream = 0;
  uint32_t update = 0;
  int64_t first = 0;
};

// What a kernel knows of one tensor's draws when it is bound.
struct Site {
  static Site Of(const Attributes& attributes, size_t tensor) {
    if (!Rounds(attributes)) return {};
    return {static_cast<uint32_t>(attributes.Ints(kStreams)[tensor]),
            attributes.Int(kShard), attributes.Int(kFirst)};
  }

  // The draws from the kernel's element i on.
  constexpr Draws From(const Key& key, int64_t i) const {
    return {(uint64_t{key.seed_high} << 32) | key.seed_low, stream, key.update,
            (key.rank * shard) + first + i};
  }

  uint32_t stream = 0;
  int64_t shard = 0;
  int64_t first = 0;
};

// Returns an fp32 word whose high half is `value` in bf16. The draw is added to
// the 16 bits that are cut off, so it carries with a chance in proportion to
// them. A value that bf16 holds stays as it is.
constexpr uint32_t Dither(float value, uint32_t draw) {
  // A carry could turn a NaN's payload into zero.
  return value != value ? 0x7fc00000U : std::bit_cast<uint32_t>(value) + draw;
}

}  // namespace shardwright::rounding

#endif  // SHARDWRIGHT_IR_ROUNDING_H_
