#include "shardwright/passes/packing.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "shardwright/base/integer.h"
#include "shardwright/ir/program.h"

namespace shardwright {
namespace {

struct Placed {
  int64_t offset;
  int64_t end;
  int first;
  int last;
};

// `placed` is in order of offset.
int64_t BestFit(const std::vector<Placed>& placed, const Lifetime& lifetime) {
  int64_t best = -1;
  int64_t best_gap = std::numeric_limits<int64_t>::max();
  int64_t free_from = 0;
  for (const Placed& other : placed) {
    if (other.last < lifetime.first || other.first > lifetime.last) continue;
    const int64_t gap = other.offset - free_from;
    if (gap >= lifetime.bytes && gap < best_gap) {
      best = free_from;
      best_gap = gap;
    }
    free_from = std::max(free_from, other.end);
  }
  return best >= 0 ? best : free_from;
}

}  // namespace

Packing Pack(const std::vector<Lifetime>& lifetimes) {
  std::vector<int> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int i) { return lifetimes[i].bytes; });

  Packing packing{std::vector<int64_t>(lifetimes.size())};
  std::vector<Placed> placed;
  for (const int i : order) {
    const Lifetime& lifetime = lifetimes[i];
    const int64_t offset = BestFit(placed, lifetime);
    const int64_t end = offset + RoundUp(lifetime.bytes, kBufferAlignment);
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::offset),
                  {offset, end, lifetime.first, lifetime.last});
    packing.offsets[i] = offset;
    packing.bytes = std::max(packing.bytes, end);
  }
  return packing;
}

}  // namespace shardwright
