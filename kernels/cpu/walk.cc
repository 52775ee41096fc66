#include "shardwright/kernels/cpu/walk.h"

#include <algorithm>

#include "shardwright/kernels/cpu/families.h"

namespace shardwright::cpu {

Walk::Walk(const Shape& shape, const Strides& first, const Strides& second)
    : elements_(Elements(shape)) {
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const Pair strides{first[axis], second[axis]};
    if (!axes_.empty()) {
      Axis& inner = axes_.back();
      if (strides ==
          Pair{inner.strides[0] * inner.size, inner.strides[1] * inner.size}) {
        inner.size *= shape[axis];
        continue;
      }
    }
    axes_.push_back({shape[axis], strides});
  }
  if (axes_.empty()) axes_.emplace_back();
}

absl::Status Walk::ForEachRun(ThreadPool& pool,
                              absl::FunctionRef<void(const Run&)> body) const {
  const int64_t width = axes_.front().size;
  return ForEachPiece(
      pool, elements_, kGrain, [&](int64_t start, int64_t size) {
        const int64_t end = start + size;
        while (start < end) {
          Run run{start, std::min(width - (start % width), end - start)};
          int64_t rest = start;
          for (const Axis& axis : axes_) {
            run.places[0] += rest % axis.size * axis.strides[0];
            run.places[1] += rest % axis.size * axis.strides[1];
            rest /= axis.size;
          }
          body(run);
          start += run.size;
        }
      });
}

}  // namespace shardwright::cpu
