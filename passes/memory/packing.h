#ifndef SHARDWRIGHT_PASSES_MEMORY_PACKING_H_
#define SHARDWRIGHT_PASSES_MEMORY_PACKING_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace shardwright {

// Memory that is needed from position `first` to position `last`, inclusive.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  // If set, the memory is not needed strictly between these two positions.
  std::optional<std::pair<int, int>> gap;

  // Returns the one or two inclusive runs of positions at which it is needed.
  std::vector<std::pair<int, int>> Spans() const;
};

struct Packing {
  // Multiples of kBufferAlignment, except for a run's later members.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Places lifetimes so that no two share a byte at one position: the largest
// first, each in the smallest gap that holds it. Each of `runs` lists some that
// must follow each other with no gap. They keep their own lifetimes.
Packing Pack(const std::vector<Lifetime>& lifetimes,
             const std::vector<std::vector<int>>& runs = {});

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_PACKING_H_
