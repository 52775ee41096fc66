#include "shardwright/passes/partition/split.h"

#include <algorithm>

#include "shardwright/ir/functions.h"

namespace shardwright {
namespace {

// Takes `x` as `a` times `b` equal runs, and orders them as `b` times `a`.
Tensor Interchange(Tensor x, int64_t a, int64_t b) {
  return a == 1 || b == 1 ? x : Transpose(Reshape(x, {a, b, -1}), {1, 0, 2});
}

// Orders a tensor part by part.
Tensor ByParts(Tensor x, const Split& split) {
  if (split.padded()) {
    x = Reshape(x, {split.outer, split.extent, split.inner});
    const int64_t padding = (split.share() * split.parts) - split.extent;
    const Tensor last = Slice(x, 1, split.extent - 1, 1);
    x = Concat({x, Broadcast(last, {split.outer, padding, split.inner})}, 1);
  }
  return Interchange(x, split.outer, split.parts);
}

// The inverse.
Tensor FromParts(Tensor parts, const Split& split) {
  const Tensor x = Interchange(parts, split.parts, split.outer);
  if (!split.padded()) return x;
  return Slice(Reshape(x, {split.outer, -1, split.inner}), 1, 0, split.extent);
}

// Whether each entry of `major` has all the parts of `minor`.
bool Contains(const Split& major, const Split& minor) {
  return major.inner % (minor.extent * minor.inner) == 0;
}

// `split`, as it applies to a part under `other`. One must contain the other.
Split WithinPart(Split split, const Split& other) {
  int64_t& side = Contains(other, split) ? split.outer : split.inner;
  side = side / other.extent * other.share();
  return split;
}

}  // namespace

Split Split::Of(int64_t outer, int64_t extent, int64_t inner, int64_t parts) {
  if (extent % parts != 0) return {outer, extent, inner, parts};
  return {outer, parts, extent / parts * inner, parts};
}

AxisRange AxisRange::Of(const Shape& shape, const Split& split) {
  AxisRange range{0, static_cast<int>(shape.size()) - 1, split.outer,
                  split.inner};
  while (range.first < range.last && range.before % shape[range.first] == 0)
    range.before /= shape[range.first++];
  while (range.last > range.first && range.after % shape[range.last] == 0)
    range.after /= shape[range.last--];
  return range;
}

Shape PartShape(const Shape& shape, const Split& split) {
  const AxisRange range = AxisRange::Of(shape, split);
  Shape part = shape;
  std::fill(part.begin() + range.first, part.begin() + range.last, 1);
  part[range.last] = range.before * split.share() * range.after;
  return part;
}

Tensor Reshard(const Collectives& ranks, Tensor x, const Layout& from,
               const Layout& to) {
  if (from == to) return x;
  if (from && to && (Contains(*from, *to) || Contains(*to, *from))) {
    const Tensor sent = ByParts(x, WithinPart(*to, *from));
    return FromParts(ranks.AllToAll(sent), WithinPart(*from, *to));
  }
  if (from) x = FromParts(ranks.AllGather(x), *from);
  return to ? ranks.OwnPart(ByParts(x, *to)) : x;
}

Tensor SumToParts(const Collectives& ranks, Tensor x, const Split& to) {
  return ranks.ReduceScatter(ByParts(x, to));
}

}  // namespace shardwright
