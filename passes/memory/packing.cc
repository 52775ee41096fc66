#include "shardwright/passes/memory/packing.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <span>

#include "shardwright/base/integer.h"
#include "shardwright/ir/program.h"

namespace shardwright {
namespace {

constexpr int kEndOfRun = -1;

// Address ranges [first, second), in order and not touching.
using Ranges = std::vector<std::pair<int64_t, int64_t>>;

void Insert(Ranges& ranges, int64_t begin, int64_t end) {
  auto from =
      std::ranges::lower_bound(ranges, begin, {}, &Ranges::value_type::second);
  auto to = from;
  for (; to != ranges.end() && to->first <= end; ++to) {
    begin = std::min(begin, to->first);
    end = std::max(end, to->second);
  }
  if (from == to) {
    ranges.insert(from, {begin, end});
  } else {
    *from = {begin, end};
    ranges.erase(from + 1, to);
  }
}

// Which addresses are taken at which positions: a segment tree over positions.
// Buffers that live together lie together, so a node holds few ranges, and
// placing a buffer does not mean looking at every other.
class Occupancy {
 public:
  explicit Occupancy(int positions)
      : leaves_(
            static_cast<int>(std::bit_ceil(static_cast<unsigned>(positions)))),
        nodes_(2 * static_cast<size_t>(leaves_)) {}

  void Take(int first, int last, int64_t begin, int64_t end) {
    Visit(1, 0, leaves_ - 1, first, last, [&](Node& node, bool covered) {
      Insert(node.sometime, begin, end);
      if (covered) Insert(node.throughout, begin, end);
    });
  }

  // Appends what is taken at any position from `first` to `last`.
  void Collect(int first, int last, Ranges& taken) {
    Visit(1, 0, leaves_ - 1, first, last, [&](const Node& node, bool covered) {
      const Ranges& ranges = covered ? node.sometime : node.throughout;
      taken.insert(taken.end(), ranges.begin(), ranges.end());
    });
  }

 private:
  struct Node {
    Ranges sometime;
    Ranges throughout;
  };

  // Calls `act` on the nodes that together cover [first, last], and on those
  // above them.
  template <typename Action>
  void Visit(int index, int low, int high, int first, int last,
             const Action& act) {
    if (last < low || high < first) return;
    const bool covered = first <= low && high <= last;
    act(nodes_[index], covered);
    if (covered) return;
    const int half = (low + high) / 2;
    Visit(2 * index, low, half, first, last, act);
    Visit((2 * index) + 1, half + 1, high, first, last, act);
  }

  int leaves_;
  std::vector<Node> nodes_;
};

// A range rules out each offset that is above its beginning less `bytes`, and
// below its end.
int64_t BestFit(Ranges& taken, int64_t bytes) {
  std::ranges::sort(taken);
  int64_t best = -1;
  int64_t best_gap = std::numeric_limits<int64_t>::max();
  int64_t free_from = 0;
  for (const auto& [begin, end] : taken) {
    const int64_t gap = begin - free_from;
    if (gap >= bytes && gap < best_gap) {
      best = free_from;
      best_gap = gap;
    }
    free_from = std::max(free_from,
                         RoundUp(std::max<int64_t>(end, 0), kBufferAlignment));
  }
  return best >= 0 ? best : free_from;
}

}  // namespace

std::vector<std::pair<int, int>> Lifetime::Spans() const {
  if (!gap) return {{first, last}};
  return {{first, gap->first}, {gap->second, last}};
}

Packing Pack(const std::vector<Lifetime>& lifetimes,
             const std::vector<std::vector<int>>& runs) {
  // What is placed at once: a run, which its first member stands for, or one
  // lifetime.
  std::vector<int> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int64_t> sizes(lifetimes.size());
  std::ranges::transform(lifetimes, sizes.begin(), &Lifetime::bytes);
  std::vector<int> next(lifetimes.size(), kEndOfRun);
  for (const std::vector<int>& run : runs) {
    for (size_t i = 1; i < run.size(); ++i) {
      next[run[i - 1]] = run[i];
      sizes[run.front()] += sizes[run[i]];
      order[run[i]] = kEndOfRun;
    }
  }
  std::erase(order, kEndOfRun);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int i) { return sizes[i]; });
  int positions = 1;
  for (const Lifetime& lifetime : lifetimes) {
    positions = std::max(positions, lifetime.last + 1);
  }

  Packing packing{std::vector<int64_t>(lifetimes.size())};
  Occupancy occupancy(positions);
  Ranges taken;
  for (const int head : order) {
    taken.clear();
    int64_t before = 0;
    for (int i = head; i != kEndOfRun; i = next[i]) {
      const size_t known = taken.size();
      for (const auto& [first, last] : lifetimes[i].Spans())
        occupancy.Collect(first, last, taken);
      // The other members may lie in what is in this one's way.
      const int64_t after = sizes[head] - before - lifetimes[i].bytes;
      for (auto& [begin, end] : std::span(taken).subspan(known)) {
        begin += after;
        end -= before;
      }
      before += lifetimes[i].bytes;
    }
    int64_t offset = BestFit(taken, sizes[head]);
    for (int i = head; i != kEndOfRun; i = next[i]) {
      const int64_t end =
          RoundUp(offset + lifetimes[i].bytes, kBufferAlignment);
      for (const auto& [first, last] : lifetimes[i].Spans())
        occupancy.Take(first, last, offset, end);
      packing.offsets[i] = offset;
      packing.bytes = std::max(packing.bytes, end);
      offset += lifetimes[i].bytes;
    }
  }
  return packing;
}

}  // namespace shardwright
