// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
// A value is a function of its coordinates alone, so it does not depend on
// which rank, thread or device asks for it.

#ifndef SHARDWRIGHT_BASE_PHILOX_H_
#define SHARDWRIGHT_BASE_PHILOX_H_

#include <cstdint>

#include "shardwright/base/host_device.h"

namespace shardwright {

struct PhiloxBlock {
  uint32_t word[4];
};

// Words 4 * block to 4 * block + 3 of the sequence (seed, stream, step).
SW_HOST_DEVICE inline PhiloxBlock Philox(uint64_t seed, uint32_t stream,
                                         uint32_t step, uint64_t block) {
  PhiloxBlock x = {{static_cast<uint32_t>(block),
                    static_cast<uint32_t>(block >> 32), stream, step}};
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53U} * x.word[0];
    const uint64_t b = uint64_t{0xCD9E8D57U} * x.word[2];
    x = {{static_cast<uint32_t>(b >> 32) ^ x.word[1] ^ key0,
          static_cast<uint32_t>(b),
          static_cast<uint32_t>(a >> 32) ^ x.word[3] ^ key1,
          static_cast<uint32_t>(a)}};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return x;
}

// Maps a random word to [0, 1).
SW_HOST_DEVICE inline float UnitFloat(uint32_t word) {
  return static_cast<float>(word >> 8) * 0x1p-24F;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_PHILOX_H_
